"""Each step's result, as its part of the manifest."""

from collections import Counter
from collections.abc import Collection

from urnlda.accounts.input_accounts import InputAccount, events_account, fingerprint
from urnlda.inputs.events import Events
from urnlda.publishing.history import History
from urnlda.recommend.ranking.ranking_choice import RankingChoice
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.manifest import Metrics, Outcome, RankingAccount, Request
from urnlda.stored.reader import StoredRun
from urnlda.tables.registry import TABLES
from urnlda.tables.topic_tables import MeasuredTopics
from urnlda.tables.user_pass import UserTotals
from urnlda.topics.curation import Curation
from urnlda.topics.lineage import edits
from urnlda.topics.published_topics import PublishedTopics
from urnlda.training.trainer import TrainedModel


def of_inputs(account: InputAccount, warm_start: str | None, curation: Curation) -> Request:
    part: Request = {
        "warm_start": warm_start,
        "curation": curation.digest,
        # All of a curation file's entries may be taken out.
        "inputs": account.given | ({"curation": True} if curation.path else {}),
        "events": account.events,
    }
    if account.items:
        part["items"] = account.items
    if account.edges:
        part["edges"] = account.edges
    return part | {"input_fingerprint": account.fingerprint}


def of_scoring(stored: StoredRun, events: Events, counts: Counter[str], *others: object) -> Request:
    """Return what a job that applies a model is made from. `others` are its other inputs."""
    return {
        "model_run_id": stored.summary.run_id,
        "input_fingerprint": fingerprint(events, stored.identity, *others),
        "events": events_account(events, counts),
    }


def of_topics(topics: PublishedTopics, history: History) -> Outcome:
    now, first_new, before = topics.described, history.models.next_topic_id, history.models.before
    ended = sorted({*before.summary.topic_ids} - {*now.topic_ids}) if before else []
    names = {each.topic_id: each.name for each in now.ended}
    shares = zip(before.summary.topic_ids, before.summary.share, strict=True) if before else ()
    edited = edits(now, before.summary, tells_names=not before.may_name_a_user) if before else []
    return {
        "first_new_topic_id": first_new,
        "next_topic_id": max(first_new, max(now.trained.topic_ids) + 1),
        "first_new_theme_id": history.models.next_theme_id,
        "next_theme_id": now.next_theme_id,
        "ended_topics": {str(each): history.labels.get(each, "") for each in ended},
        "ended_topic_names": {str(each): names[each] for each in ended if each in names},
        "previous_shares": {str(each): share for each, share in shares},
        "edits": edited,
    }


def ranking_account(choice: RankingChoice) -> RankingAccount:
    account: RankingAccount = {"method": "fixed" if choice.reason else "learnt"}
    if choice.is_by_sales:
        account["method"] = "best_sellers"
    if test := choice.test:
        account["split"] = "random" if test.held_out_days is None else "time"
        if test.held_out_days is not None:
            account["held_out_days"] = test.held_out_days
        account["recall_at_20"] = {kind: each.model_dump() for kind, each in test.trials.items()}
        if best := test.best_sellers:
            account["best_sellers"] = {
                kind: each.model_dump() for kind, each in best.challenges.items()
            }
        if test.recent_rows:
            account["recent_rows"] = test.recent_rows.model_dump()
        account["tested_in_run_id"] = test.run_id
        if not choice.reason:
            account["learnt_in_run_id"] = test.trees_run_id
    return account | {"reason": choice.reason} if choice.reason else account


def in_order(tables: Collection[str]) -> list[str]:
    return [name for name in TABLES if name in tables]


def of_measures(measured: MeasuredTopics) -> Outcome:
    """Return what the report needs to know of flags and trends, beyond the tables."""
    part: Outcome = {
        "flag_reasons": {str(each): why for each, why in measured.diagnostics.reasons.items()}
    }
    if (trends := measured.trends) is None:
        return part
    tokens = dict(zip(map(str, trends.starts), trends.tokens.round(1).tolist(), strict=True))
    return part | {
        "trend_period": trends.unit,
        "trend_tokens": tokens,
        "trend_ends_early": trends.ends_early,
    }


def profile_metrics(users: UserTotals) -> Metrics:
    return {"profiles": users.profiles, "fallback_profiles": users.fallback_profiles}


def training_metrics(
    model: BlockedModel, trained: TrainedModel, topics: PublishedTopics, users: UserTotals
) -> Metrics:
    summary, fit = model.summary, trained.fit
    assert users.measures
    return {
        "sweeps": fit.sweeps,
        "log_likelihood": fit.trace[-1][1],
        "log_likelihood_by_sweep": {str(sweep): value for sweep, value in fit.trace},
        "alpha_sum": sum(summary.alpha),
        "beta": summary.beta,
        "graph_strength": summary.graph_trial.strength if summary.graph_trial else None,
        "items_from_graph": summary.items - model.catalogue.observed,
        "topics": len(summary.topic_ids),
        "topic_changes": dict(sorted(Counter(link.change for link in topics.links).items())),
        "held_out": users.measures.gain(),
        **profile_metrics(users),
    }

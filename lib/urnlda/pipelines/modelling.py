"""The steps from inputs to a whole model, which `train` and `backtest` share."""

from importlib.metadata import version
from typing import NamedTuple

import numpy as np

from urnlda.dataflow.engine import Engine
from urnlda.dataflow.progress import Stages
from urnlda.graph.cold import with_cold_rows
from urnlda.model.item_rules import StoredRules
from urnlda.pipelines.reading import Inputs
from urnlda.recommend.candidates import require_known
from urnlda.recommend.item_neighbours import LinkedItems, with_neighbours
from urnlda.recommend.ranking.holdout_model import HoldoutSplit, split_sample
from urnlda.recommend.ranking.ranking_choice import RankingChoice, RankingSample, choose_ranking
from urnlda.recommend.rule_lapses import matched_values, require_matches
from urnlda.settings import Settings
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.earlier_models import EarlierModels
from urnlda.stored.model_settings import StoredEventSettings, StoredRecommendSettings
from urnlda.stored.summary import GraphTrial, Summary
from urnlda.topics.curation import Curation
from urnlda.topics.initial_topics import InitialTopics, initial_topics
from urnlda.topics.published_topics import NameSources, PublishedTopics, finish_topics
from urnlda.topics.themes import with_themes
from urnlda.training.graph_trial import try_graph
from urnlda.training.resumable import CheckpointFolders, sweep_resumably
from urnlda.training.sampled_log import SampledLog, Samples
from urnlda.training.trainer import TrainedModel
from urnlda.values.times import from_micros


class ModelAndSteps(NamedTuple):
    """The model, and the result of each step that led to it."""

    model: BlockedModel
    initial: InitialTopics
    trained: TrainedModel
    topics: PublishedTopics
    linked: LinkedItems
    ranking: RankingChoice


def make_model(
    engine: Engine,
    inputs: Inputs,
    earlier: EarlierModels,
    curation: Curation,
    run_id: str,
    settings: Settings,
    resuming: CheckpointFolders,
    stage: Stages,
) -> ModelAndSteps:
    """Choose the topics, run the sweeps, assemble the model and learn its ranking."""
    corpus, threads, curation = inputs.corpus, engine.driver, curation.at_level(inputs.levels)
    require_known(inputs.candidates, inputs.catalogue)
    if inputs.rules:
        require_matches(inputs.rules.file, earlier.with_ids)
    samples = Samples(corpus, inputs.graph, settings.training.sample_tokens)
    with stage("try_graph"):
        last = earlier.start.summary.graph_trial if earlier.start else None
        trial = try_graph(inputs.graph, corpus.sizes.total_tokens, samples, last, settings)
        tried = (
            settings.model_copy(update={"graph": settings.graph.at(trial.strength)})
            if trial
            else settings
        )
    with stage("choose_topics"):
        initial = initial_topics(threads, corpus, samples, earlier, curation, tried)
        needs_sample = settings.recommend.is_learnt or settings.topics.themes
        sampled = samples.usual if needs_sample else None
    with stage("sweeps"):
        origin = initial.origin and initial.origin.identity
        resuming = resuming._replace(
            facts=(version("urnlda"), inputs.account.fingerprint, curation.digest, origin)
        )
        trained = sweep_resumably(engine, corpus, inputs.graph, initial.state, settings, resuming)
    with stage("assemble_model"):
        is_private = (
            inputs.rules.items.is_private if inputs.rules else np.zeros(len(inputs.titles), bool)
        )
        sample = sampled.pairs if sampled else None
        texts = NameSources(inputs.name_texts, is_private, sample)
        topics = finish_topics(trained, initial, earlier, corpus.catalogue, texts, settings)
        topics = with_themes(topics, sample, earlier, curation, settings)
        split = _split_if_learnt(inputs, sampled, settings)
        linked = _with_neighbours(
            inputs, trained, topics, settings, is_learnt=bool(split and split.can_teach)
        )
        rules = _stored_rules(inputs, topics, earlier)
        model = _model(inputs, topics, linked, rules, trial, run_id, settings)
    with stage("learn_ranking"):
        links, sweeps = sampled.links if sampled else None, initial.state.settings
        lesson = RankingSample(split, links, sweeps) if split else None
        ranking = choose_ranking(model, corpus, inputs.calendar, lesson, earlier, threads)
    return ModelAndSteps(ranking.applied_to(model), initial, trained, topics, linked, ranking)


def _split_if_learnt(
    inputs: Inputs, sampled: SampledLog | None, settings: Settings
) -> HoldoutSplit | None:
    if not (sampled and settings.recommend.is_learnt):
        return None
    cut, cap = inputs.calendar.cut if inputs.calendar else None, settings.events.max_tokens_per_user
    return split_sample(sampled.pairs, cut, cap, settings.training.seed)


def _with_neighbours(
    inputs: Inputs,
    trained: TrainedModel,
    topics: PublishedTopics,
    settings: Settings,
    *,
    is_learnt: bool,
) -> LinkedItems:
    """Add the items that only the graph has, and then every item's neighbours."""
    rows, edges = topics.trained_rows, trained.edges
    rows = rows if edges is None else with_cold_rows(rows, edges, len(inputs.titles))
    return with_neighbours(
        rows, inputs.corpus, inputs.catalogue.tokens, edges, settings.recommend, is_learnt=is_learnt
    )


def _model(
    inputs: Inputs,
    topics: PublishedTopics,
    linked: LinkedItems,
    rules: StoredRules | None,
    trial: GraphTrial | None,
    run_id: str,
    settings: Settings,
) -> BlockedModel:
    summary = Summary(
        **topics.described.model_dump(),
        run_id=run_id,
        event_settings=StoredEventSettings.of(inputs.as_read),
        recommend_settings=StoredRecommendSettings.of(settings.recommend),
        end=None if inputs.end is None else from_micros(inputs.end),
        items=len(inputs.catalogue.tokens),
        per_profile=settings.topics.per_profile,
        recent_half_life_days=settings.topics.recent_half_life_days,
        item_level=settings.items.level_col,
        rules=rules,
        graph_trial=trial,
        has_candidates=inputs.candidates is not None,
    )
    is_listed = inputs.catalogue.allowed(inputs.candidates, None)
    return BlockedModel(
        summary,
        inputs.catalogue,
        inputs.titles,
        linked.rows.merged(summary.merged_into),
        levels=inputs.levels,
        rules=inputs.rules and inputs.rules.items,
        is_candidate=is_listed if summary.has_candidates else None,
    )


def _stored_rules(
    inputs: Inputs, topics: PublishedTopics, earlier: EarlierModels
) -> StoredRules | None:
    if not inputs.rules:
        return None
    private = np.array(topics.described.topic_ids)[topics.is_private].tolist()
    return StoredRules(
        caps=inputs.rules.items.counts,
        private_topics=private,
        values=matched_values(inputs.rules, earlier.with_ids),
        filled_columns=inputs.rules.file.filled_columns(),
    )

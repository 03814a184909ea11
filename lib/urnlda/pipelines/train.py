"""The `train` job."""

import contextlib
import hashlib
import json
import logging
from collections import Counter
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from urnlda.errors import GateError, ModelError
from urnlda.evaluation.withheld import withheld_gain
from urnlda.inputs.faults import describe
from urnlda.model.amounts import from_micros
from urnlda.model.stored import MODEL, MODEL_ITEMS
from urnlda.model.summary import Summary
from urnlda.pipelines import history
from urnlda.pipelines.publishing import Build, Target, publish_run, timed
from urnlda.pipelines.reading import Inputs, Sources, read_inputs
from urnlda.pipelines.score import write_users
from urnlda.pipelines.stored import StoredModel, open_model
from urnlda.publish import tables
from urnlda.publish.folder import Document
from urnlda.publish.gate import run_checks
from urnlda.publish.model_items import model_items, with_cold_items, with_neighbours
from urnlda.publish.run import Run
from urnlda.publish.staging import Attempt
from urnlda.report.page import write_report
from urnlda.scoring.candidates import require_known, with_allowed
from urnlda.scoring.histories import known_pairs
from urnlda.settings import Settings
from urnlda.spark.scratch import written
from urnlda.training import warm
from urnlda.training.checkpoints import Checkpoints
from urnlda.training.plan import make_plan
from urnlda.training.trainer import Trained, fit_model

log = logging.getLogger(__name__)

LATEST_RUN = "latest"


def train(
    spark: SparkSession,
    sources: Sources,
    target: Target,
    settings: Settings,
    warm_start: str | None = None,
) -> Run:
    """`warm_start` is a run, an output folder or LATEST_RUN."""

    def prepare(attempt: Attempt, manifest: Document) -> Build:
        inputs = read_inputs(spark, sources, settings, attempt.scratch, settings.gate.held_out)
        manifest.update(
            input_fingerprint=inputs.fingerprint, warm_start=warm_start, **inputs.account
        )
        return _Training(spark, attempt, manifest, inputs, settings, target.force).build

    return publish_run(spark, target, "train", settings, prepare)


@dataclass
class _Training:
    spark: SparkSession
    attempt: Attempt
    manifest: Document
    inputs: Inputs
    settings: Settings
    is_forced: bool

    def build(self) -> None:
        attempt, manifest, inputs = self.attempt, self.manifest, self.inputs
        previous, start = self._earlier_models()
        self._gate(previous, is_final=False)
        if inputs.candidates is not None:  # Now, and not after all the sweeps.
            keys = inputs.corpus.catalogue.select("item_key")
            cold = inputs.graph and inputs.graph.cold.select("src_key")
            require_known(inputs.candidates, keys if cold is None else keys.union(cold))
        with timed(manifest, "train"):
            trained = self._fit(start)
        log.info("Writing the tables.")
        with timed(manifest, "write"):
            items, summary = self._write_model(trained, previous or start)
            self._gate(previous, is_final=True)
            for name, table in (
                ("topic_items", tables.topic_items),
                ("item_topics", tables.item_topics),
            ):
                self._write(name, table(items, summary))
            pairs, size = known_pairs(inputs.pairs.frame, items), inputs.pairs.size
            offered = with_allowed(items, inputs.candidates, None)
            write_users(attempt, manifest, pairs, size, offered, summary)

    def _write(self, name: str, frame: DataFrame) -> None:
        self.attempt.write_table(name, frame)
        self.manifest["tables"].append(name)

    def _earlier_models(self) -> tuple[StoredModel | None, StoredModel | None]:
        """The previous run of this folder, and the run to start warm from."""
        chosen, asked = (
            self.attempt.previous_run(self.manifest["until"]),
            self.manifest["warm_start"],
        )
        self.manifest["previous_run_id"] = chosen and chosen["run_id"]
        previous = None
        if chosen:
            previous = open_model(self.spark, f"{self.attempt.folder.path}/{chosen['run_id']}")
        if asked != LATEST_RUN:
            return previous, open_model(self.spark, asked) if asked else None
        if not previous:
            log.info("Starting cold: there is no earlier run to start from.")
        return previous, previous

    def _gate(self, previous: StoredModel | None, *, is_final: bool) -> None:
        """The input is checked before training too, so that a bad night fails early."""
        gate = self.settings.gate
        checks = run_checks(self.manifest, previous.manifest, gate) if previous else []
        failed = [check for check in checks if not check.passed]
        self.manifest["gate"] = {
            "passed": not failed,
            "checks": [each._asdict() for each in checks],
        }
        findings = "; ".join(f"{check.finding} ({check.setting})" for check in failed)
        if failed and gate.enabled and not self.is_forced:
            raise GateError(
                f"The gate refused this run, compared with {self.manifest['previous_run_id']}: "
                f"{findings}. See {self.attempt.keep_evidence(self.manifest)}. Mend the input and "
                "run it again, or add --force-publish."
            )
        if failed and is_final:
            log.warning("Publishing, though the gate would refuse this run: %s.", findings)

    def _fit(self, start: StoredModel | None) -> Trained:
        corpus, graph, settings = self.inputs.corpus, self.inputs.graph, self.settings
        if graph and settings.training.sampler not in ("urn", "graph-mh"):
            log.info("This sampler trains without the graph, which only places new items.")
        last = history.warm_start_from(start, corpus) if start else None
        self.manifest["warm_start_run_id"] = start.summary.run_id if start and last else None
        if last:
            settings = warm.shortened(settings)
        cores, edges = (
            self.spark.sparkContext.defaultParallelism,
            graph.observed_rows if graph else 0,
        )
        plan = make_plan(settings, corpus.sizes, cores, edges)
        checkpoints = Checkpoints(self.spark, self.attempt.checkpoints, plan, self._key(start))
        others = self.attempt.other_checkpoints()
        checkpoints.adopt(others)
        done = self.manifest["resumed_from_sweep"] = (
            checkpoints.saved and checkpoints.saved.fit.sweeps
        )
        if done:
            log.info(f"Resuming from the checkpoint after sweep {done:,}.")
        elif others:
            log.info(
                "Starting afresh: no earlier attempt has a checkpoint of this input and settings."
            )
        return fit_model(corpus, graph, settings, checkpoints, self.attempt.scratch, last)

    def _key(self, start: StoredModel | None) -> str:
        """All that a checkpoint depends on."""
        training = self.settings.training
        facts: list[Any] = [
            self.manifest["urnlda_version"],
            self.inputs.fingerprint,
            self.settings.shaping(),
            (training.engine, training.exchange, training.blocks),
            start and start.identity,
        ]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def _write_model(
        self, trained: Trained, before: StoredModel | None
    ) -> tuple[DataFrame, Summary]:
        """`_model`, and all that a refused run keeps as evidence."""
        attempt, manifest, corpus = self.attempt, self.manifest, self.inputs.corpus
        first_id = max(
            attempt.folder.next_topic_id(), before.manifest["next_topic_id"] if before else 0
        )
        previous, replaced = (history.named(each, corpus) for each in (before, self._replaced()))
        trained, lists, (ids, links) = history.name_topics(
            trained, previous, replaced, first_id, self.settings.lineage.min_similarity
        )
        changes = Counter(link.change for link in links)
        log.info("  Topics: %s.", describe(changes))
        items = written(self._model_items(trained), f"{attempt.draft_path}/{MODEL_ITEMS}")
        summary = self._summary(trained, ids.tolist(), items.count())
        attempt.write_document(MODEL, summary.model_dump(mode="json"))
        manifest.update(first_new_topic_id=first_id, next_topic_id=max(first_id, int(ids[-1]) + 1))
        manifest["ended_topics"] = history.ended_labels(before, summary.topic_ids)
        manifest["metrics"] = {
            "sweeps": trained.fit.sweeps,
            "log_likelihood": trained.fit.trace[-1][1],
            "log_likelihood_by_sweep": {str(sweep): value for sweep, value in trained.fit.trace},
            "held_out": withheld_gain(corpus, items, summary.arrays),
            "alpha_sum": sum(summary.alpha),
            "beta": summary.beta,
            "items_from_graph": summary.items - corpus.sizes.total_items,
            "topic_changes": dict(sorted(changes.items())),
        }
        listed = trained.topics.listed.tolist()
        self._write("topics", tables.topics(items, summary, corpus, lists, listed))
        self._write("topic_lineage", tables.topic_lineage(self.spark, links))
        write_report(attempt.draft_path, manifest, summary, items)
        return items, summary

    def _replaced(self) -> StoredModel | None:
        for path in (self.attempt.run_path, self.attempt.replaced_path):
            with contextlib.suppress(ModelError):  # It is not there, or is replaced for its damage.
                return open_model(self.spark, path)
        return None

    def _model_items(self, trained: Trained) -> DataFrame:
        corpus, graph, keep = self.inputs.corpus, self.inputs.graph, self.attempt.scratch.keep
        items = corpus.catalogue.drop("withheld").join(trained.rows, "item")
        if graph and graph.cold_rows:
            count = corpus.sizes.total_items
            items = keep(with_cold_items(keep(items), count, graph.cold, self.inputs.excluded))
        items = with_neighbours(items, corpus, graph, self.settings.recommend)
        return model_items(items, self.inputs.titles)

    def _summary(self, trained: Trained, topic_ids: list[int], items: int) -> Summary:
        arrays, end = trained.topics.arrays, self.inputs.pairs.end
        return Summary(
            run_id=self.attempt.run_id,
            events=self.settings.events,
            recommend=self.settings.recommend,
            end=None if end is None else from_micros(end),
            items=items,
            beta=arrays.beta,
            topic_ids=topic_ids,
            alpha=arrays.alpha.tolist(),
            scale=arrays.scale.tolist(),
            floor=arrays.floor.tolist(),
            share=trained.topics.share.tolist(),
        )

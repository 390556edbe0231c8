"""Changes to the training data and solution of a fit whose data are streamed in chunks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from oddsmith.design.encoded.blocks import Blocks
from oddsmith.design.frame.clusters import Clusters
from oddsmith.design.streaming.loading import in_memory, load_training_data
from oddsmith.design.training import TrainingData
from oddsmith.execution.threads import computing
from oddsmith.formula import Node
from oddsmith.solve.solution import Solution


@computing()
def loaded(
    training: TrainingData, solution: Solution, purpose: str
) -> tuple[TrainingData, Solution]:
    """The same with all the rows in memory, if there is room."""
    whole, own = load_training_data(training, purpose), training.encoded.blocks
    return whole, _with_blocks(
        solution, lambda b: whole.encoded.blocks if b is own else in_memory(b)
    )


def clustered(
    training: TrainingData, solution: Solution, cluster: Node
) -> tuple[TrainingData, Solution]:
    """The same with blocks that carry these clusters."""
    assert training.streamed is not None
    streamed, own = training.streamed.clustered_by(cluster), training.encoded.blocks
    root = streamed.encoded()
    blocks = own.with_base(lambda old: old.over(root))
    encoded, clusters = replace(training.encoded, blocks=blocks), Clusters.uncounted(cluster)
    training = replace(training, encoded=encoded, clusters=clusters, streamed=streamed)
    return training, _with_blocks(solution, lambda old: blocks if old is own else old.over(root))


def _with_blocks(solution: Solution, change: Callable[[Any], Blocks]) -> Solution:
    problem = solution.problem
    return replace(solution, problem=replace(problem, blocks=problem.blocks.with_base(change)))

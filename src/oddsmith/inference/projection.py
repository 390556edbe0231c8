"""The part of a linear predictor that some columns of a design can reproduce."""

from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.design.encoded.blocks import Blocks
from oddsmith.design.encoded.encoding import EncodedDesign
from oddsmith.families import LINKS, Gaussian
from oddsmith.solve.driver import solve
from oddsmith.solve.parametrisation import Parametrisation
from oddsmith.solve.problem import Problem
from oddsmith.solve.solution import Solution


def project(encoded: EncodedDesign, eta: Floats, columns: Integers | None = None) -> Solution:
    """The least-squares fit to η, given for the blocks' rows, with their weights and offset."""
    old = list(encoded.blocks.each(lambda block: block))
    parts = np.split(eta, np.cumsum([len(block) for block in old])[:-1])
    blocks = Blocks([replace(block, y=part) for block, part in zip(old, parts, strict=True)])
    parametrisation = Parametrisation.of(encoded)
    if columns is not None:
        parametrisation = parametrisation.select(columns)
    return solve(Problem(blocks, Gaussian(), LINKS["identity"], parametrisation))

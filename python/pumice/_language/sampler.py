"""The entry point that draws a token on the device, so that the logits need not leave it.

It sorts the tokens, and keeps the likeliest by `top_k`, then `top_p`, then `min_p`, in the order of
Transformers. `draw`, from 0 to 1, is the place of the result in their cumulative distribution.
"""

import numpy as np
import onnx

from .._entry import Entry
from .description import Description, Stage

_GRAPH = """
<ir_version: 9, opset_import: ["": 18]>
sample (float[{size}] logits, float[1] temperature, int64[1] top_k, float[1] top_p, float[1] min_p,
        float[1] draw{stage}) => (int64[1] token)
<int64[1] size = {{{size}}}, int64[1] first = {{0}}, int64 start = {{0}}, int64 end = {{{size}}},
 int64 step = {{1}}, float zero = {{0}}, float lowest = {{-1e30}}> {{
    {allow}
    scores, order = TopK(allowed, size)
    best = Gather(scores, first)
    below = Sub(scores, best)
    scaled = Div(below, temperature)
    all_weights = Exp(scaled)
    ranks = Range(start, end, step)
    in_top_k = Less(ranks, top_k)
    weights = Where(in_top_k, all_weights, zero)
    sums = CumSum(weights, start)

    total = ReduceMax(sums)
    before = Sub(sums, weights)
    nucleus = Mul(total, top_p)
    in_top_p = LessOrEqual(before, nucleus)
    is_likely = GreaterOrEqual(weights, min_p)
    is_kept = And(in_top_p, is_likely)
    kept_sums = Where(is_kept, sums, zero)
    mass = ReduceMax(kept_sums)

    place = Mul(mass, draw)
    is_passed = Less(sums, place)
    passed = Cast<to = 6>(is_passed)
    rank = ReduceSum(passed)
    token = Gather(order, rank)
}}
"""
_SUPPRESS = "suppressed = Gather(stages, stage) allowed = Where(suppressed, lowest, logits)"


def make_sampler(vocabulary: int, description: Description) -> Entry:
    tokens = np.arange(vocabulary)
    stages = np.empty((len(Stage), vocabulary), bool)
    stages[Stage.LATER] = np.isin(tokens, description.suppressed_tokens)
    stages[Stage.FIRST] = stages[Stage.LATER] | np.isin(tokens, description.suppressed_first_tokens)
    stages[Stage.LANGUAGE] = np.isin(tokens, description.language_tokens or tokens, invert=True)
    if stages.any():
        text = _GRAPH.format(size=vocabulary, stage=", int64 stage", allow=_SUPPRESS)
    else:
        text = _GRAPH.format(size=vocabulary, stage="", allow="allowed = Identity(logits)")
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(stages, "stages"))
    return Entry(model, precision="fp32", quantize=None)

"""Malformed nodes of the mathematical operators are refused with their reason."""

import re

import pytest

import pumice
from graphs import parse

INPUTS = "float[2,3] m, float[2,3,4] x, float[1,3,2,4] h, float[5] v, float[2,0] e, int8[2,3] q"

MALFORMED = {
    "Mod(m, m)": "need fmod=1",
    'BitShift<direction="UP">(q, q)': "must be 'LEFT' or 'RIGHT'",
    "Asin(q)": "takes floating-point numbers",
    "ArgMax<axis=1>(e)": "has no elements",
    "LpNormalization<p=3>(m)": "'p' must be 1 or 2",
    "LRN<size=0>(x)": "'size' must be a positive number",
    "GroupNormalization<num_groups=2>(x, v, v)": "3 channels do not form 2 equal groups",
    "InstanceNormalization(x, v, v)": "has the shape [5], but needs [3]",
    "RandomNormalLike(q)": "must be of a floating-point type",
    "RandomUniform<shape=[2,-1]>()": "has a negative extent",
    "Multinomial(e)": "there are no classes",
    "Multinomial<dtype=1>(m)": "must be int32 or int64",
    "Det(m)": "has the shape [2, 3], but needs [3, 3]",
    'Einsum<equation="ij,jk">(m)': "is not one for 1 inputs",
    'Einsum<equation="ij,jk">(m, m)': "give an axis of 3 the extent 2",
    'Einsum<equation="i">(m)': "do not suit the shape [2, 3]",
    'Einsum<equation="ij->k">(m)': "has one that no input has",
    'Einsum<equation="i..j">(m)': "must be letters",
    "Attention<q_num_heads=3, kv_num_heads=3>(x, x, x)": "4 features do not form 3 equal heads",
    "Attention(h, h, h, v)": "the mask is longer than the keys",
    "Attention<qk_matmul_output_mode=4>(h, h, h)": "must be from 0 to 3",
    "RotaryEmbedding<rotary_embedding_dim=3>(h, x, x)": "cannot turn in pairs",
    "GRU<hidden_size=4>(x, x, x)": "R has the shape [2, 3, 4], but needs [1, 12, 4]",
    'RNN<direction="sideways">(x, x, x)': "not 'sideways'",
    "DequantizeLinear(q, v)": "has the shape [5], but needs [3]",
    "QuantizeLinear<block_size=2>(m, m)": "has the shape [2, 3], but needs [2, 2]",
}


@pytest.mark.parametrize("node", MALFORMED)
def test_malformed(node: str) -> None:
    model = parse(f"main({INPUTS}) => (float[?] y) {{ y = {node} }}", opset=24)
    with pytest.raises(pumice.BadInputError, match=re.escape(MALFORMED[node])):
        pumice.compile(model)

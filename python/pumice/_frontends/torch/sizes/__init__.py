"""Finds what PyTorch assumed about open sizes, and makes the ONNX model right for all of them.

A trace follows one example. Its *assumptions* are conditions on the sizes, and its *region* is the
set of sizes that meet them. They come from three places:

1. Python code, the user's or PyTorch's, compares sizes and branches on the answer (`watching`).
2. An operator's traced result has its shape only for some sizes (`shape_rules`).
3. A decomposition branches while the program is converted to ONNX (`watching` again).

PyTorch's own guards cannot stand in for these. Most concern strides, a guard hides each later test
that it implies, and none is recorded for the sizes 0 and 1.

`covering` traces a module again at sizes outside the regions that it has. `joining` then makes one
model of the traces that differ, with checks for the sizes that are left. An exported program cannot
be traced again, so all of its assumptions become checks (`programs`).
"""

"""Turns a language model from Transformers into entry points, by tracing its own code.

No table lists the architectures. Four parts of a network are replaced for the trace:

- `weights`: large parameters stay out of it, and reach the compiler without a copy;
- `caches`: the cache object holds the graph's inputs, and gives its outputs;
- `attention`: the attention function is one operator, which knows causal and windowed masks;
- `rotary`: a rotary embedding is a table of its results.

`exporting` first runs the adapted network in PyTorch, step by step, beside the original on a whole
sequence. It refuses a model for which they differ.
"""

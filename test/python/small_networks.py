"""Networks of a few layers, with the kinds of kernels that whole ones have."""

from graphs import Constant, Graph, normal, weight

CONVOLUTIONAL = Graph(
    """
    a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, stem, stem_bias)
    b = Relu(a)
    c = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]>(b)
    d = Conv(c, expand)
    e = Conv<pads=[1,1,1,1], group=40>(d, depthwise)
    f = Clip(e, zero, six)
    g = Conv<pads=[1,1,1,1]>(f, project)
    h = Add(g, c)
    i = GlobalAveragePool(h)
    j = Flatten(i)
    y = Gemm<transB=1>(j, head)
    """,
    x=normal(1, 3, 54, 54),
    stem=weight(16, 3, 3, 3),
    stem_bias=weight(16),
    expand=weight(40, 16, 1, 1),
    depthwise=weight(40, 1, 3, 3),
    zero=0.0,
    six=6.0,
    project=weight(16, 40, 3, 3),
    head=weight(10, 16),
)

TRANSFORMER = Graph(
    """
    n = LayerNormalization(x, gain)
    p = MatMul(n, mix)
    split = Reshape(p, heads)
    q = Transpose<perm=[0,2,1,3]>(split)
    k = Transpose<perm=[0,2,3,1]>(split)
    scores = MatMul(q, k)
    attention = Softmax(scores)
    mixed = MatMul(attention, q)
    back = Transpose<perm=[0,2,1,3]>(mixed)
    joined = Reshape(back, whole)
    sum = Add(joined, x)
    wide = MatMul(sum, up)
    y = Gelu(wide)
    """,
    x=normal(1, 19, 64),
    gain=Constant(normal(64, scale=0.5)),
    mix=weight(64, 64),
    heads=[1, 19, 4, 16],
    whole=[1, 19, 64],
    up=weight(64, 96),
)

SMALL = {"convolutional": CONVOLUTIONAL, "transformer": TRANSFORMER}


def residual_convolution(inputs: int, outputs: int) -> Graph:
    """One dispatch, with a bias, a residual and an activation in its epilogue."""
    return Graph(
        "c = Conv<pads=[1,1,1,1]>(x, w, b)  s = Add(c, r)  y = Relu(s)",
        x=normal(1, inputs, 7, 5),
        r=normal(1, outputs, 7, 5),
        w=weight(outputs, inputs, 3, 3),
        b=weight(outputs),
    )

"""Work that is one call and trains nothing: `vmap`'s uses, and `predict`.

Each takes the contender's name and its sizes, and returns the function to time, which gives some arrays.
"""

from dataclasses import dataclass, replace

import numpy as np

from .problems import Network
from .workloads import jittered


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / shape[-1] ** 0.5


def compiled(contender, make, *arrays):
    """`make(library, np)` under that library's `jit`, on `arrays`."""
    if contender == "step":
        import tinygrad_edu as tg

        function = tg.jit(make(tg, np), strict=True)
        return lambda: function(*arrays)
    import jax

    function, arrays = jax.jit(make(jax, jax.numpy)), jax.device_put(arrays)
    return lambda: jax.block_until_ready(function(*arrays))


def squared_error(np):
    return lambda weights, x, y: ((np.tanh(x @ weights[0] + weights[1]) @ weights[2] - y) ** 2).mean()


def per_example_gradients(contender, inputs, hidden, batch):
    def make(library, np):
        return library.vmap(library.grad(squared_error(np)), (None, 0, 0))

    weights = [normal(inputs, hidden), normal(hidden), normal(hidden, 4)]
    return compiled(contender, make, weights, normal(batch, inputs), normal(batch, 4))


def hessian(contender, variables):
    def make(library, np):
        return lambda x, a: library.hessian(lambda x: (np.tanh(a @ x) ** 2).sum() + (x**4).sum())(x)

    function = compiled(contender, make, normal(variables), normal(variables // 2, variables))
    return lambda: [function()]


def many_networks(contender, networks, hidden, batch):
    def make(library, np):
        def step(weights, x, y):
            return [w - 0.1 * g for w, g in zip(weights, library.grad(squared_error(np))(weights, x, y))]

        return library.vmap(step, (0, None, None))

    weights = [normal(networks, 2, hidden), normal(networks, hidden), normal(networks, hidden, 1)]
    return compiled(contender, make, weights, normal(batch, 2), normal(batch, 1))


def predict(contender, inputs, hidden, rows):
    network = Network((inputs, hidden, hidden // 2, 10), "ReLU", "cross-entropy", "SGD", 0, rows, 1)
    x = normal(rows, inputs)
    if contender == "onnx":
        session = onnx_session(network)
        return lambda: session.run(None, {"x": x})
    import tinygrad_edu as tg

    from .contenders.ours import dense

    model = dense(network)
    return lambda: [tg.predict(model, x)]


def onnx_session(network):
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    nodes, constants, x = [], [], "x"
    for i, layer in enumerate(network.weights()):
        constants += map(numpy_helper.from_array, layer, (f"weight{i}", f"bias{i}"))
        nodes.append(helper.make_node("Gemm", [x, f"weight{i}", f"bias{i}"], [f"z{i}"], transB=1))
        nodes.append(helper.make_node("Relu", [f"z{i}"], [x := f"a{i}"]))
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("x", f"z{i}")]
    graph = helper.make_graph(nodes[:-1], "network", *ends, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return onnxruntime.InferenceSession(model.SerializeToString())


@dataclass(frozen=True)
class Call:
    name: str
    sizes: tuple[int, ...]

    def __str__(self):
        names = globals()[self.name].__code__.co_varnames[1:]
        return ", ".join([self.name.replace("_", " "), *(f"{x} {n}" for x, n in zip(names, self.sizes))])

    def nearby(self, seed):
        return replace(self, sizes=tuple(jittered(self.sizes, seed)))


# Each call, with how many times faster than its peer it should be.
MAPPED = {
    Call("per_example_gradients", (32, 64, 128)): 2,
    Call("hessian", (500,)): 2,
    Call("many_networks", (100, 8, 200)): 2,
}
PREDICTING = {Call("predict", (784, 128, 1)): 1, Call("predict", (784, 128, 10_000)): 1}

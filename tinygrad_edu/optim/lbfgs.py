"""L-BFGS: Newton's method, with the curvature estimated from the last few steps."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine import Array, Value, as_value, assign, peek, read, read_grad, setting
from ..engine.tree import parted
from .bundles import State, working_dtype
from .groups import Settings, whole_number
from .line_search import Point, strong_wolfe
from .optimizer import Optimizer


@dataclass
class Memory:
    """What lasts from step to step, under PyTorch's names. Each vector covers all the parameters."""

    n_iter: int = 0
    func_evals: int = 0
    d: Array = 0.0  # the last direction,
    t: float = 0.0  # how far along it the parameters went,
    prev_flat_grad: Array = 0.0  # and the gradient before that
    old_stps: list[Array] = field(default_factory=list)  # s: changes of the parameters
    old_dirs: list[Array] = field(default_factory=list)  # y: the changes of the gradient that they caused
    ro: list[Array] = field(default_factory=list)  # 1 / (y · s)
    H_diag: Array = 1.0

    def turn(self, grad: Array, size: int) -> None:
        """Learn from the last move, and set d = −H · grad, for an H with H y = s in the last `size` moves."""
        y, s = grad - self.prev_flat_grad, self.d * self.t
        if self.n_iter and (curvature := y @ s) > 1e-10:
            for history, new in ((self.old_stps, s), (self.old_dirs, y), (self.ro, 1 / curvature)):
                history[:] = [*history, new][-size:]
            self.H_diag = curvature / (y @ y)
        d, moves, shares = -grad, list(zip(self.old_stps, self.old_dirs, self.ro)), []
        for s, y, ro in reversed(moves):
            shares.append(ro * (s @ d))
            d -= shares[-1] * y
        d *= self.H_diag
        for s, y, ro in moves:
            d += (shares.pop() - ro * (y @ d)) * s
        self.d, self.prev_flat_grad, self.n_iter = d, grad, self.n_iter + 1


class LBFGS(Optimizer):
    """p ← p − t · H g, where H estimates the inverse Hessian from the last `history_size` moves.

    One `step(closure)` makes up to `max_iter` moves. The closure clears the gradients, computes the loss,
    calls `backward()` and returns the loss; it may be a `jit` function. t is `lr`, or with
    `line_search_fn="strong_wolfe"` is searched for from there.
    """

    needs_closure = True

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        max_eval = whole_number("max_iter", max_iter) * 5 // 4 if max_eval is None else max_eval
        settings = {"lr": lr, "max_iter": max_iter, "max_eval": max_eval, "history_size": history_size}
        tolerances = {"tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change}
        super().__init__(params, settings | tolerances | {"line_search_fn": line_search_fn})

    def add_param_group(self, group: Any) -> None:
        if self.param_groups:
            raise ValueError("LBFGS treats all parameters as one vector, so it takes only one group.")
        super().add_param_group(group)

    def check(self, settings: Settings) -> None:
        for name in ("max_iter", "max_eval", "history_size"):
            settings[name] = whole_number(name, settings[name])
        if (search := settings["line_search_fn"]) not in (None, "strong_wolfe"):
            raise ValueError(f"line_search_fn must be None or 'strong_wolfe', not {search!r}.")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Returns the loss before the first move. If that is not finite, no move is made."""
        if not callable(closure):
            raise TypeError(
                "LBFGS computes the loss several times in a step. Call step(closure), with a function that "
                "calls zero_grad(), computes the loss, calls backward() and returns the loss; or use tg.fit."
            )
        peek("LBFGS.step, which decides as it goes (jit its closure instead),")
        memory, problem = self._memory(), _Problem(self.param_groups[0].params, closure)
        first = problem.evaluate()
        self._descend(problem, memory, self.param_groups[0].settings)
        memory.func_evals += problem.evaluations
        self.state[problem.first] = {name: as_value(np.asarray(x)) for name, x in vars(memory).items()}
        return first

    def _descend(self, problem: "_Problem", memory: Memory, settings: Settings) -> None:
        tiny = settings["tolerance_change"]
        for left in reversed(range(settings["max_iter"])):
            loss, grad = problem.loss, problem.grad
            if not (math.isfinite(loss) and abs(grad).max() > settings["tolerance_grad"]):
                return
            memory.turn(grad, settings["history_size"])
            memory.t = self.lr * (1 if memory.n_iter > 1 else min(1, 1 / float(abs(grad).sum())))
            if (slope := float(grad @ memory.d)) > -tiny:
                return
            if settings["line_search_fn"]:
                tries = settings["max_eval"] - problem.evaluations
                memory.t = problem.search(memory.d, Point(0, loss, slope, grad), memory.t, tries)
            else:
                problem.place(problem.position() + memory.t * memory.d)
                if left:  # the next step's first evaluation would repeat the last
                    problem.evaluate()
            stalled = abs(memory.d).max() * memory.t <= tiny or abs(problem.loss - loss) < tiny
            if stalled or problem.evaluations >= settings["max_eval"]:
                return

    def _memory(self) -> Memory:
        kept = self.state[self.param_groups[0].params[0]]
        return Memory(**{name: _unpacked(name, read(x)) for name, x in kept.items()})

    def state_dict(self) -> dict[str, Any]:
        saved = super().state_dict()
        for state in saved["state"].values():
            state.update({name: _unpacked(name, x) for name, x in state.items()})
        return saved

    def _saved_state(self, state: State, p: Value, number: int) -> State:
        state = super()._saved_state({name: state.get(name) for name in vars(Memory())}, p, number)
        size = sum(p.size for p in self.param_groups[0].params if p.requires_grad)
        if np.shape(state.get("d", 0)) not in ((), (size,)):
            raise ValueError(f"The saved LBFGS moved {state['d'].size} numbers, but this one has {size}.")
        return state


def _unpacked(name: str, array: Array) -> Any:
    """A field of `Memory`, from the array that holds it between steps."""
    if name in ("old_stps", "old_dirs", "ro"):
        return list(array)
    return array if array.ndim else array.item()


class _Problem:
    """The parameters as one vector, with the `loss` and the `grad` that the closure last gave."""

    def __init__(self, params: list[Value], closure: Callable[[], Any]) -> None:
        self.first, self.params = params[0], [p for p in params if p.requires_grad]
        self.closure, self.evaluations = closure, 0

    def evaluate(self) -> Any:
        with setting(grad_enabled=True):
            result = self.closure()
        if result is None:
            raise TypeError("The closure returned None. It must return the loss.")
        self.loss = result.item() if isinstance(result, Value) else float(result)
        self.grad = self._joined(read_grad)
        self.evaluations += 1
        return result

    def position(self) -> Array:
        return self._joined(read)

    def _joined(self, get: Callable[[Value], Array]) -> Array:
        parts = [np.zeros(p.size, p.dtype) if (x := get(p)) is None else x for p in self.params]
        return np.concatenate(parts, None, dtype=np.result_type(*{working_dtype(p) for p in self.params}))

    def place(self, vector: Array) -> None:
        for p, part in zip(self.params, parted(vector, self.params)):
            assign(p, part.astype(p.dtype))

    def search(self, direction: Array, start: Point, t: float, tries: int) -> float:
        """Move to a good point along `direction`, and return how far that was."""
        origin, best = self.position(), start

        def at(t: float) -> Point:
            self.place(origin + t * direction)
            self.evaluate()
            return Point(t, self.loss, float(self.grad @ direction), self.grad)

        try:
            best = strong_wolfe(at, start, t, tries, shortest=1e-9 / abs(direction).max())
        finally:  # after an error, back at the start
            self.place(origin + best.t * direction)
        self.loss, self.grad = best.loss, best.grad
        return best.t

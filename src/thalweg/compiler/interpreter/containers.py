"""Lists, tuples and dicts: subscripts, operators and iteration."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from thalweg.compiler.arrays.building import element_of, scalar
from thalweg.compiler.arrays.elements import Index
from thalweg.compiler.arrays.labels import Series
from thalweg.compiler.arrays.operations.indexing import checked_index
from thalweg.compiler.arrays.trace import MISSING, Mutable, Poison, Slot
from thalweg.compiler.arrays.values import Array, Scalar, Selection, Transposed
from thalweg.compiler.cache.changes import Item, Place
from thalweg.compiler.errors import CompileError, FinalError
from thalweg.compiler.interpreter.attributes import special_method
from thalweg.compiler.interpreter.boundary import Concretion, NotConcrete
from thalweg.compiler.interpreter.choices import as_key, assigned, by_cases, chosen
from thalweg.compiler.interpreter.control.loops import SHORT_LOOP, Stream, run_for
from thalweg.compiler.interpreter.control.run import Run
from thalweg.compiler.interpreter.values.columns import is_data, kinds_of
from thalweg.compiler.interpreter.values.objects import Dict, List, OneOf, Proxy
from thalweg.compiler.interpreter.values.outside import SharedDict, SharedList
from thalweg.compiler.interpreter.values.packed import Packed, appended, pack, table, with_room
from thalweg.compiler.interpreter.values.structure import form_of, identity_of, parts_within
from thalweg.compiler.ir.nodes import Node
from thalweg.compiler.ir.simplify import constant_difference
from thalweg.compiler.purity.functions import is_trusted

SEQUENCES = (List, list, tuple)
MAPPINGS = (Dict, dict)
SIDE_EFFECT = "changes a list or a dict from outside the cost, which is a side effect"


class OneShot(Mutable):
    """An iterator, such as the result of `zip`. It may be consumed only once."""

    def __init__(self, make: Callable[[], Stream]) -> None:
        super().__init__()
        self.make = make
        self.set(None, False)

    def consume(self) -> Stream:
        if self.get() is not False:
            raise CompileError("uses an iterator a second time, which can't be compiled")
        self.set(None, True)
        return self.make()


class Generator(OneShot):
    """A generator expression. `feed` runs it straight into whatever consumes it."""

    def __init__(self, run: Run, produce: Callable[[Callable[[Any], None]], None]) -> None:
        def make() -> Stream:
            items, outer, run.reads = List(), run.reads, {}
            try:
                produce(lambda item: append(run, items, item))
            finally:
                reads, run.reads = run.reads, outer
            if outer is not None:
                outer.update(reads)
            return _unless_changed(run, stream_of(run, items), [s for s in reads if s[0].born < items.born])

        super().__init__(make)
        self.produce = produce

    def feed(self, take: Callable[[Any], None]) -> None:
        self.make = lambda: Stream(0, take)
        self.consume()
        self.produce(take)


def _unless_changed(run: Run, stream: Stream, reads: list[Slot]) -> Stream:
    """Items that were made ahead of their use are right only while what they were made from is unchanged."""
    made, values = run.tick(), [owner.slots.get(key) for owner, key in reads]
    parts = [owner for part in parts_within(tuple(values)) if (owner := identity_of(part))]

    def item(index: Index) -> Any:
        is_rebound = any(o.slots.get(key) is not value for (o, key), value in zip(reads, values, strict=True))
        if is_rebound or any(part.changed > made for part in parts):
            raise FinalError("changes what a generator reads while using it, which can't be compiled")
        return stream.item(index)

    return Stream(stream.length, item)


def index_value(index: Index) -> Any:
    return scalar(index, "python") if isinstance(index, Node) else index


def state_of(container: Any) -> Any:
    return container.get() if isinstance(container, (List, Dict)) else container


def length_of(state: Any) -> Index:
    return state.length if isinstance(state, Packed) else len(state)


def _admitted(run: Run, items: Sequence[Any]) -> list[Any]:
    return list(items if kinds_of(items).isdisjoint((np.ndarray, Poison)) else map(run.admit, items))


def item_at(run: Run, sequence: Any, index: Index) -> Any:
    """The item at an index that is in range."""
    state = state_of(sequence)
    if isinstance(state, Packed):
        return state.item(index)
    if isinstance(index, Node) and index.op != "const":
        _, pick = run.tables.get(id(state), (None, None))
        if pick is None:
            pick = table(state if kinds_of(state) == {np.ndarray} else _admitted(run, state))
            if (state is sequence and isinstance(state, list)) or is_data(state):
                run.tables[id(state)] = state, pick
        return run.admit(pick(index))
    return run.admit(state[index.value if isinstance(index, Node) else index])


def _iterates_its_own_way(run: Run, value: Any) -> bool:
    return type(value) not in SEQUENCES and special_method(run, value, "__iter__") is not None


def stream_of(run: Run, value: Any) -> Stream:
    value = run.present(value)
    if isinstance(value, Proxy):
        value = value.items()
    if isinstance(value, Stream):
        return value
    if isinstance(value, OneShot):
        return value.consume()
    if isinstance(value, range):
        return Stream(len(value), lambda i: index_value(i * value.step + value.start))
    if isinstance(value, SEQUENCES) and not _iterates_its_own_way(run, value):
        return Stream(length_of(state_of(value)), lambda i: item_at(run, value, i))
    if isinstance(value, Selection):
        rows, mask = value.values, value.mask
        return Stream(len(rows), lambda i: rows[index_value(i)], lambda i: element_of(mask[index_value(i)]))
    if isinstance(value, Series):
        return Stream(value.size, lambda i: run.call(float, value.values[index_value(i)]))
    if isinstance(value, (Array, Transposed)):
        if not value.ndim:
            raise TypeError("an array of no dimensions can't be iterated over")
        return Stream(len(value), lambda i: run.call(operator.getitem, value, index_value(i)))
    return stream_of(run, _listed(run, value))


def _listed(run: Run, value: Any) -> Any:
    if method := special_method(run, value, "__iter__"):
        return run.call(method)
    if isinstance(value, MAPPINGS):
        return tuple(state_of(value))
    if isinstance(value, Iterator):
        raise FinalError("consumes an iterator from outside the cost, which is a side effect")
    if isinstance(value, Scalar) or not is_trusted(value):
        kind = "number" if isinstance(value, Scalar) else type(value).__name__
        raise CompileError(f"loops over a {kind}, which can't be compiled")
    concretion = Concretion(run)
    if not isinstance(value, Iterator):
        concretion.watch(value)
    return concretion.adopt(run.listed(value))


def items_of(run: Run, value: Any) -> list[Any]:
    """Every item, each on its own."""
    stream = stream_of(run, value)
    if isinstance(stream.length, Node) or stream.present:
        raise CompileError("unpacks something whose length varies, which can't be compiled")
    if type(value) in (list, tuple):
        run.count_steps(stream.length // 50)
        return _admitted(run, value)
    run.count_steps(stream.length // 8)
    if type(value) is Array and value.ndim == 1 and len(value) > SHORT_LOOP and value.known() is not None:
        return list(value.known())  # type: ignore[arg-type]
    return [stream.item(i) for i in range(stream.length)]


def new_list(run: Run, value: Any = ()) -> List:
    if isinstance(value, SEQUENCES) and not _iterates_its_own_way(run, value):
        state = state_of(value)
        return List(pack(state, state.form, state.capacity) if isinstance(state, Packed) else tuple(state))
    if isinstance(value, range) or (isinstance(value, Array) and value.known() is not None):
        return List(tuple(value) if isinstance(value, range) else tuple(items_of(run, value)))
    result = List()
    extend(run, result, value)
    return result


def own_state(container: Any) -> Any:
    if not isinstance(container, (List, Dict)):
        raise FinalError(SIDE_EFFECT)
    container.about_to_change()
    return container.get()


def append(run: Run, target: Any, value: Any) -> None:
    state = own_state(target)
    run.varying_work += isinstance(value, (Scalar, Array))
    if run.scope.depth:
        run.appends.append((target, form_of(value), 1))
    target.set(None, appended(state, value))


def extend(run: Run, target: Any, values: Any) -> None:
    source = state_of(values) if isinstance(values, SEQUENCES) else None
    if isinstance(source, (list, tuple)) and isinstance(own_state(target), tuple) and not run.scope.depth:
        target.set(None, (*target.get(), *source))
    else:
        run_for(
            run,
            stream_of(run, new_list(run, values) if values is target else values),
            lambda item: append(run, target, item),
        )


def key_of(run: Run, value: Any) -> Any:
    try:
        concretion = Concretion(run)
        key = concretion.convert(value)
        concretion.inspect()
        return key
    except NotConcrete:
        raise CompileError("uses a key or a slice that varies, where a fixed one is needed") from None


def get_item(run: Run, container: Any, key: Any) -> Any:
    if isinstance(container, SharedDict) and (value := container.item(key_of(run, key))) is not MISSING:
        return run.admit(value)
    state = state_of(container)
    if isinstance(container, MAPPINGS):
        if isinstance(choice := as_key(key), OneOf):
            if all(option in state for option in choice.options):
                return chosen(run, choice, [state[option] for option in choice.options])
            return by_cases(run, choice, lambda option: get_item(run, container, option))
        key = key_of(run, key)
        if key not in state:
            if isinstance(container, Dict) and container.factory is not None:
                set_item(run, container, key, run.call(container.factory))
                return container.get()[key]
            if hasattr(state, "__missing__"):
                raise FinalError(SIDE_EFFECT)
            run.throw(run.graph.true, KeyError)
        return run.admit(state[key])
    if isinstance(key, slice):
        return _get_slice(run, container, key)
    if (
        isinstance(key, (int, np.integer))
        and not isinstance(state, Packed)
        and not -len(state) <= key < len(state)
    ):
        run.throw(run.graph.true, IndexError)
    return item_at(run, container, checked_index(key, length_of(state)))


def _lowest(length: Index) -> int:
    return length.low if isinstance(length, Node) else length


def _get_slice(run: Run, container: Any, key: slice) -> Any:
    state = state_of(container)
    if isinstance(key.start, Scalar) and isinstance(key.stop, Scalar) and key.step is None:
        start, stop = element_of(key.start), element_of(key.stop)
        width = constant_difference(stop, start)
        if (
            width is not None
            and 0 < width <= SHORT_LOOP
            and start.low >= 0
            and stop.high <= _lowest(length_of(state))
        ):
            items = tuple(item_at(run, container, start + k) for k in range(width))
            return items if isinstance(container, tuple) else List(items)
    key = key_of(run, key)
    if not isinstance(state, Packed):
        return state[key] if isinstance(container, tuple) else List(tuple(state[key]))
    if isinstance(state.length, Node):
        raise CompileError("takes a slice of a list whose length varies, which can't be compiled")
    columns = tuple(column[: state.length][key] for column in state.columns)
    length = len(range(state.length)[key])
    return List(pack(Packed(state.form, columns, length, length), state.form, length) if length else ())


def set_item(run: Run, container: Any, key: Any, value: Any) -> None:
    if type(container) is dict and id(container) not in run.changes.keys:
        run.restart_with_scratch(Place(container, key_of(run, key)))
    real = container.real if isinstance(container, SharedList) else container
    if type(real) is list and isinstance(key, (int, np.integer)):
        place = Item(real, range(len(real))[key])
        if place not in run.changes.scratch and not run.changes.includes(real):
            run.restart_with_scratch(place)
        run.store(place, value)
        return
    if isinstance(container := run.admit(container), SharedDict):
        container.put(key_of(run, key), value)
        return
    state = own_state(container)
    if isinstance(container, Dict) and isinstance(choice := as_key(key), OneOf):
        container.set(None, assigned(state, choice, value))
    elif isinstance(container, Dict):
        container.set(None, {**state, key_of(run, key): value})
    elif isinstance(state, Packed) or isinstance(key, Scalar):
        packed = with_room(state, form_of(value), 0)
        run.appends.append((container, packed.form, 0))
        run.varying_work += 1
        packed.put(checked_index(key, packed.length), value)
        container.set(None, packed)
    else:
        items = list(state)
        items[key_of(run, key)] = items_of(run, value) if isinstance(key, slice) else value
        container.set(None, tuple(items))


def contains(run: Run, container: Any, value: Any) -> Any:
    if isinstance(container, MAPPINGS):
        if isinstance(choice := as_key(value), OneOf):
            answers = [option in state_of(container) for option in choice.options]
            return answers[0] if len(set(answers)) == 1 else chosen(run, choice, answers)
        return key_of(run, value) in state_of(container)
    found = run.graph.false
    for item in items_of(run, container):
        found |= run.graph.true if item is value else run.truth(run.call(operator.eq, item, value))
    return scalar(found, "python")


def operate(run: Run, function: Any, a: Any, b: Any) -> Any:
    """An operator on containers alone, or MISSING if it isn't one that joins or repeats them."""
    if function is operator.add and isinstance(a, tuple) and isinstance(b, tuple):
        return (*a, *b)
    if function is operator.add and all(isinstance(side, (List, list)) for side in (a, b)):
        joined = new_list(run, a)
        extend(run, joined, b)
        return joined
    if function is operator.or_ and isinstance(a, MAPPINGS) and isinstance(b, MAPPINGS):
        return Dict({**state_of(a), **state_of(b)})
    sequence, times = (a, b) if isinstance(a, SEQUENCES) else (b, a)
    if function is operator.mul and isinstance(sequence, SEQUENCES) and isinstance(times, (int, np.integer)):
        items = tuple(items_of(run, sequence)) * int(times)
        return items if isinstance(sequence, tuple) else List(items)
    return MISSING


def new_dict(run: Run, source: Any = (), **more: Any) -> Dict:
    if isinstance(source, MAPPINGS):
        return Dict({**state_of(source), **more})
    pairs = [items_of(run, pair) for pair in items_of(run, source)]
    return Dict({key_of(run, key): value for key, value in pairs} | more)

"""Binary operators, compiled with short ways for two integers. These decide the speed of a contract's loops.

An operand that is in the frame is read in place, and a literal on the right is not checked again. Anything but
integers whose result is in bounds goes the `general` way, which also makes every error.
"""

from collections.abc import Callable

from wayseal_contracts.language.parser import Node
from wayseal_contracts.vm import prices
from wayseal_contracts.vm.meter import Meter
from wayseal_contracts.vm.operators import ARITHMETIC, ORDERINGS
from wayseal_contracts.vm.scope import MACHINE, Code, Frame, Scope
from wayseal_contracts.vm.values import Value
from wayseal_protocol.deployment import INTEGER_BITS

General = Callable[[Meter, str, Value, Value], Value]

_DIVISIONS = ("//", "%")


def compile_operation(scope: Scope, symbol: str, general: General, left: Node, right: Node) -> Code:
    scope.price += prices.OPERATOR * (2 if symbol in ("*", *_DIVISIONS) else 1) - 1
    if (quick := ARITHMETIC.get(symbol) or ORDERINGS.get(symbol)) is None:
        base, other = scope.compile(left), scope.compile(right)
        return lambda frame: general(frame[MACHINE], symbol, base(frame), other(frame))
    j = scope.slot(right) or 0
    i = (j and scope.slot(left)) or 0
    first, second = None if i else scope.compile(left), None if j else scope.compile(right)
    literal = scope.template[j] if j and right.value not in scope.variables else None
    divides = symbol in _DIVISIONS

    def by_literal_within_bounds(frame: Frame) -> Value:
        a = frame[i] if first is None else first(frame)
        return quick(a, literal) if type(a) is int else general(frame[MACHINE], symbol, a, literal)

    def by_literal(frame: Frame) -> Value:
        a = frame[i] if first is None else first(frame)
        if type(a) is int and (result := quick(a, literal)).bit_length() <= INTEGER_BITS:
            return result
        return general(frame[MACHINE], symbol, a, literal)

    def by_anything(frame: Frame) -> Value:
        a = frame[i] if first is None else first(frame)
        b = frame[j] if second is None else second(frame)
        if type(a) is int is type(b) and (not divides or b) and (result := quick(a, b)).bit_length() <= INTEGER_BITS:
            return result
        return general(frame[MACHINE], symbol, a, b)

    if type(literal) is not int or (divides and not literal):
        return by_anything
    return by_literal_within_bounds if divides or symbol in ORDERINGS else by_literal

from wayseal_contracts import Var, context, emit, export, view

count = Var[int](0)


@export
def add(amount: int) -> int:
    assert amount > 0, "the amount must be positive"
    total = count.get() + amount
    count.set(total)
    emit("added", {"by": context.signer, "total": total})
    return total


@view
def total() -> int:
    return count.get()

"""The tables of `docs/protocol.md`. ``python -m luxloop.spec.tables`` prints them."""

from luxloop.spec.build import Build
from luxloop.spec.messages import Fault
from luxloop.spec.registers import REGISTERS, Access, constants


def register_table() -> str:
    build = Build()
    lines = ["| Address | Name | Kind | Virtex-7 build | Meaning |", "|---|---|---|---|---|"]
    for address, register in enumerate(REGISTERS):
        if register.access is Access.CONSTANT:
            value = constants(build)[register.name]
            values = f"0x{value:08x}" if value >> 16 else str(value)
        else:
            values = "{} to {}".format(*register.bounds(build))
        cells = (address, f"`{register.name}`", register.access.value, values, register.meaning)
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def fault_table() -> str:
    rows = (f"| {fault.value} | `{fault.name}` | {fault.meaning} |" for fault in Fault)
    return "\n".join(["| Code | Name | Meaning |", "|---|---|---|", *rows])


if __name__ == "__main__":
    print(register_table(), fault_table(), sep="\n\n")

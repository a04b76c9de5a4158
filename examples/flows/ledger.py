"""The tools of invoice.yaml. They stand in for a bookkeeping system, and write to ledger.txt."""

from pathlib import Path


def _enter(line: str) -> str:
    with Path("ledger.txt").open("a", encoding="utf-8") as ledger:
        ledger.write(f"{line}\n")
    return line


def book(customer: str, amount: float) -> str:
    """Book an invoice, and give its number."""
    number = f"{customer}-{amount:g}"
    _enter(f"Booked {number}.")
    return number


def void(invoice: str) -> str:
    """Take a booking back."""
    return _enter(f"Voided {invoice}.")


def send(invoice: str) -> str:
    """Send an invoice to its customer."""
    return _enter(f"Sent {invoice}.")


def ship(invoice: str, paid: float) -> str:
    """Ship the goods."""
    return _enter(f"Shipped {invoice}, with {paid:g} paid.")

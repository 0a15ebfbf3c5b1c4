from pathlib import Path


def refund(order: int):
    """Refund an order."""
    with Path(__file__).with_name("refunds").open("a") as file:
        print(order, file=file)


def charge(order: int):
    """Charge for an order."""
    raise TimeoutError

"""The `sweep` command, with every gang released after one trial."""

from sweeps.cli import main
from sweeps.scheduling.tickets import _Office

if __name__ == "__main__":
    employ = _Office.employ
    _Office.employ = lambda office, ticket, actor: not ticket.has_charter and employ(office, ticket, actor)
    main()

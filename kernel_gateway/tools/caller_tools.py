"""The tools as one caller has them. Nothing is searched, described or called except through the caller's tools."""

from kernel_gateway.config.policy import Narrowing, Policy
from kernel_gateway.config.settings import Settings
from kernel_gateway.tools.audited_call import CallObservers, Denies
from kernel_gateway.tools.catalog import Catalog
from kernel_gateway.tools.describe.discovery import Discovery
from kernel_gateway.tools.resources import Resources
from kernel_gateway.tools.search.searcher import Searcher


class CallerTools:
    """The tools and resources that one caller may find and use.

    `catalog` gives the verdicts. `policy` is for the budget.
    """

    def __init__(
        self,
        settings: Settings,
        policy: Policy,
        catalog: Catalog,
        searcher: Searcher,
        observers: CallObservers,
        denies: Denies,
    ) -> None:
        self._denies = denies
        self._observers = observers
        self._settings = settings
        self.policy = policy
        self.catalog = catalog
        self.python_names = catalog.python_names
        self.discovery = Discovery(settings, catalog, searcher)
        self.resources = Resources(catalog, policy, observers, denies)

    def narrowed(self, by: Narrowing) -> "CallerTools":
        budgets = (budget for budget in (self.policy.max_calls_per_cell, by.max_calls_per_cell) if budget is not None)
        policy = self.policy.model_copy(update={"max_calls_per_cell": min(budgets)})
        catalog = self.catalog.narrowed(by)
        return CallerTools(self._settings, policy, catalog, self.discovery.searcher, self._observers, self._denies)

    def with_accounts_of(self, caller: str) -> "CallerTools":
        catalog = self.catalog.with_accounts_of(caller)
        return CallerTools(self._settings, self.policy, catalog, self.discovery.searcher, self._observers, self._denies)

"""A front end's rules, by the names of the operators that they translate."""

from collections.abc import Callable
from typing import Any, TypeVar

Rule = TypeVar("Rule", bound=Callable[..., Any])


class Registry(dict[str, Callable[..., Any]]):
    def register(self, names: str) -> Callable[[Rule], Rule]:
        """Return a decorator for the rule of some operators, with spaces between their names."""

        def add(function: Rule) -> Rule:
            self.update(dict.fromkeys(names.split(), function))
            return function

        return add

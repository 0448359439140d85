"""scikit-learn's conventions, for dataclasses whose fields are their options."""

from dataclasses import dataclass, fields
from typing import Any, Self

from numpy.typing import ArrayLike
lazy from sklearn.utils import InputTags, Tags, TargetTags  # only scikit-learn calls this

from somwatch.errors import InputError, suggest
from somwatch.som.arrays import Reals, as_rows


class NotFittedError(InputError, AttributeError):
    """An estimator was used before `fit`."""


@dataclass(eq=False, repr=False)
class Estimator:
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        for name, inner in list(options.items()):
            if deep and isinstance(inner, Estimator):
                options |= {f"{name}__{key}": value for key, value in inner.get_params().items()}
        return options

    def set_params(self, **options: Any) -> Self:
        for key in sorted(options):  # an inner estimator comes before its own options
            if key not in (known := self.get_params()):
                raise InputError(
                    f'{type(self).__name__} has no option "{key}". {suggest(key, known)}'
                )
            name, _, inner_key = key.partition("__")
            if inner_key:
                known[name].set_params(**{inner_key: options[key]})
            else:
                setattr(self, name, options[key])
        return self

    def __repr__(self) -> str:
        shown = [(field, repr(getattr(self, field.name))) for field in fields(self)]
        changed = [f"{field.name}={text}" for field, text in shown if text != repr(field.default)]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        return Tags(None, TargetTags(required=False), input_tags=InputTags(allow_nan=True))

    def _require_fit(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"This {type(self).__name__} is not trained yet. Call fit first.")

    def _rows(self, X: ArrayLike) -> Reals:
        self._require_fit()
        return as_rows(X, vars(self)["n_features_in_"])

"""The plugin's own metrics."""

from collections.abc import Sequence

from wit_world.imports import manifest, metrics

from .host import call, strings


class Metric:
    """From `Plugin.counter`, `gauge` or `histogram`. The host adds the label `plugin`."""

    def __init__(self, name: str, help: str, metric_type: manifest.MetricType, labels: Sequence[str]) -> None:
        self._name = name
        self._help = help
        self._type = metric_type
        self._labels = strings("labels", labels)

    def report(self, value: float = 1, /, **labels: object) -> None:
        """Adds the value to a counter, sets a gauge to it, or counts it in a histogram."""
        call(metrics.report, self._name, self._values(labels), float(value))

    def forget(self, /, **labels: object) -> None:
        """Removes one series, if it exists."""
        call(metrics.forget, self._name, self._values(labels))

    def declare(self, declared: manifest.Manifest) -> None:
        declared.add_metric(self._name, self._help, self._type, self._labels)

    def _values(self, labels: dict[str, object]) -> list[str]:
        if labels.keys() != set(self._labels):
            raise TypeError(f"{self._name} has the labels {self._labels}, not {list(labels)}")
        return [str(labels[label]) for label in self._labels]

"""A replayable stream of numbered records, for runners that checkpoint."""

import random

import apache_beam as beam
from apache_beam.io.watermark_estimators import WalltimeWatermarkEstimator
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Timestamp

from beam_s3sink.stages.pausing import FINISHING, Pauses, current, pause, pauses_cut_short

_PAUSES, _WALL_CLOCK = Pauses(bounded=False), WalltimeWatermarkEstimator.default_provider()


def record(number, padding=0):
    return {"id": number, "tenant": number % 3, "pad": random.Random(number).randbytes(padding // 2).hex()}


class Numbers(beam.PTransform):
    """Emits `turns` times `each` records, with a pause between turns. Then it ends, or stays silent."""

    def __init__(self, turns, each, padding=0, ends=False):
        self._emit = _Emit(turns, each, padding, ends)

    def expand(self, begin):
        return begin | beam.Impulse() | beam.ParDo(self._emit)


class _Emit(beam.DoFn):
    def __init__(self, turns, each, padding, ends):
        self.turns, self.each, self.padding, self.ends = turns, each, padding, ends

    @beam.DoFn.unbounded_per_element()
    def process(
        self,
        element,
        tracker=beam.DoFn.RestrictionParam(_PAUSES),
        watermark=beam.DoFn.WatermarkEstimatorParam(_WALL_CLOCK),
    ):
        turn, cut_short = current(tracker).step, pauses_cut_short(tracker)
        if cut_short >= FINISHING or (turn >= self.turns and self.ends):
            return
        for number in range(turn * self.each, min(turn + 1, self.turns) * self.each):
            yield TimestampedValue(record(number, self.padding), Timestamp.now())
        pause(tracker, int(turn >= self.turns), turn + 1, cut_short)

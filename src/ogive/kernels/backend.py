"""The one place that chooses between the CPU's kernels and a GPU's.

A back end is a class here and a folder of kernels. Each of its tables is imported on first use, so
a call on the CPU never loads Triton, and a statistic never loads the operators.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from ogive.core.block import Block
from ogive.core.dtypes import Array


class ScanKernels(NamedTuple):
    """Each adds a block to a tally. Every device takes the same arguments as the CPU's function."""

    moments: Callable[..., None]
    small_moments: Callable[[Block, bool], Array]
    count_bins: Callable[..., None]
    refine: Callable[..., None]
    bins: Callable[..., None]
    tails: Callable[..., None]
    count_codes: Callable[..., None]


class StageKernels(NamedTuple):
    """Each plans one kind of an operator's stage: a `Launch` on the CPU, a `Pending` on a GPU."""

    map: Callable[..., Any]
    resample: Callable[..., Any]
    spectral: Callable[..., Any]
    peaks: Callable[..., Any]
    moments: Callable[..., Any]
    draws: Callable[..., Any]
    warp: Callable[..., Any]
    filter: Callable[..., Any]
    reduce: Callable[..., Any]
    histograms: Callable[..., Any]
    paste: Callable[..., Any]
    ragged_powers: Callable[..., Any] | None = None
    """Power spectra of lines whose lengths differ. The CPU leaves those to NumPy."""


class TensorKernels(NamedTuple):
    """How tensors in a device's own memory become blocks, and how those are copied out."""

    blocks_of: Callable[..., Iterable[Block]]
    plain_block: Callable[..., Block]
    packed: Callable[..., Any]
    list_codes: Callable[..., tuple[Array, Array, Array]]
    longest: int
    """The most values of one slice in a block."""
    short: int
    """The most values of a slice that one program can hold whole."""


class Backend(ABC):
    @property
    @abstractmethod
    def scans(self) -> ScanKernels: ...

    @property
    @abstractmethod
    def stages(self) -> StageKernels: ...

    @property
    @abstractmethod
    def ties(self) -> Callable[..., Any]:
        """The class that finds the elements equal to a quantile, like `kernels.ties.Ties`."""

    @property
    def tensors(self) -> TensorKernels:
        raise NotImplementedError("arrays on the host become blocks through `core.spans`")


class _Cpu(Backend):
    @cached_property
    def scans(self) -> ScanKernels:
        from ogive.kernels import brackets, moments, scan

        return ScanKernels(
            moments=lambda block, absolute, sums: moments.moments(block, absolute, sums.table),
            small_moments=moments.small_moments,
            count_bins=scan.count_bins,
            refine=scan.refine,
            bins=scan.bins,
            tails=brackets.tails,
            count_codes=lambda block, absolute, counters: counters.add(block, absolute),
        )

    @cached_property
    def stages(self) -> StageKernels:
        from ogive.kernels.stages import (
            draws,
            filtering,
            histograms,
            mapping,
            moments,
            pasting,
            reducing,
            resampling,
            spectral,
            warping,
        )

        return StageKernels(
            map=mapping.plan_map,
            resample=resampling.plan_resample,
            spectral=spectral.plan_spectral,
            peaks=spectral.plan_peaks,
            moments=moments.plan_moments,
            draws=draws.plan_draws,
            warp=warping.plan_warp,
            filter=filtering.plan_filter,
            reduce=reducing.plan_reduce,
            histograms=histograms.plan_histograms,
            paste=pasting.plan_paste,
        )

    @property
    def ties(self) -> Callable[..., Any]:
        from ogive.kernels.ties import Ties

        return Ties


class _Cuda(Backend):
    @cached_property
    def scans(self) -> ScanKernels:
        from ogive.kernels.gpu import binning, counting, moments, paging, tails

        return ScanKernels(
            moments=moments.add_moments,
            small_moments=moments.small_moments,
            count_bins=counting.count_bins,
            refine=counting.refine,
            bins=binning.bins,
            tails=tails.tails,
            count_codes=paging.count_codes,
        )

    @cached_property
    def stages(self) -> StageKernels:
        from ogive.kernels.gpu.operators import (
            draws,
            filtering,
            histograms,
            mapping,
            moments,
            pasting,
            peaks,
            reducing,
            resampling,
            spectral,
            warping,
        )

        return StageKernels(
            map=mapping.plan_map,
            resample=resampling.plan_resample,
            spectral=spectral.plan_spectral,
            peaks=peaks.plan_peaks,
            moments=moments.plan_moments,
            draws=draws.plan_draws,
            warp=warping.plan_warp,
            filter=filtering.plan_filter,
            reduce=reducing.plan_reduce,
            histograms=histograms.plan_histograms,
            paste=pasting.plan_paste,
            ragged_powers=spectral.plan_ragged_powers,
        )

    @property
    def ties(self) -> Callable[..., Any]:
        from ogive.kernels.gpu.ties import Ties

        return Ties

    @property
    def tensors(self) -> TensorKernels:
        from ogive.kernels.gpu import layout, packing, paging

        return TensorKernels(
            blocks_of=layout.blocks_of,
            plain_block=layout.plain_block,
            packed=packing.packed,
            list_codes=paging.occupied,
            longest=layout.LONGEST,
            short=layout.SHORT,
        )


_CPU, _CUDA = _Cpu(), _Cuda()


def backend_for(device: Any) -> Backend:
    """Return the back end for a torch device, or for the host if it is None."""
    return _CPU if device is None else _CUDA

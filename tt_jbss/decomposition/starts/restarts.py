"""The search for the best fit: rival starts, tried only while there is room for a better one."""

import numpy as np

from ...core.backend import Array
from ..algebra import TINY, Factors, random_factors, stack, unit
from ..operands.problem import Problem
from ..operands.targets import Target
from ..solvers.als import Descent

TRIAL_SWEEPS = 6
"""The sweeps that a lone start gets before it is judged."""

HEATS = ((8, 12), (10, 5), (10, 3))
"""The race: so many sweeps, after which so many models stay at most."""

HORIZON = 30
"""A model also leaves the race if this many sweeps at its present pace would not win it."""

FINAL_SWEEPS = 4


def search(problem: Problem) -> Descent:
    """One model in the basin of the best fit that could be found, ready for refinement."""
    start = problem.algebraic_start() or problem.svd_start()
    fit = Descent(problem.proxy, start).run(TRIAL_SWEEPS, 1e-3)
    if doubtful := not (fit.exact or _is_conclusive(fit, problem)):
        arena = problem.arena(fit.factors)
        fit = _race(arena.target, arena.enter(_rivals(problem, fit)))
        start = arena.leave(fit.factors)
    else:
        start = fit.factors
    if fit.target is not problem.target:
        fit = Descent(problem.target, start).run(FINAL_SWEEPS, 1e-4)
    return _recover_missed(fit.best(), problem, doubtful)


def unrefined(problem: Problem) -> Factors:
    """The paper's stages and no more, unless the shape rules them out or they explain nothing."""
    model, proxy = problem.paper_start(), problem.proxy
    if model is not None:
        rows = [factor[0] for factor in model]
        rounding = proxy.resolution * abs(proxy.overlaps(rows)).max()  # of components that cancel
        if proxy.residual(rows) + rounding <= proxy.energy:
            return model
    return search(problem).run(1000, 1e-6).factors


def _usefulness(fit: Descent) -> Array:
    """For each component of a lone model, the squared norm that the others cannot make up."""
    overlaps = fit.target.overlaps([factor[0] for factor in fit.factors])
    loading = np.diag(1e-12 * overlaps.diagonal() + TINY)
    return 1 / abs(np.linalg.inv(overlaps + loading).diagonal())


def _is_conclusive(fit: Descent, problem: Problem) -> bool:
    """Whether the room for a better fit looks like noise, and is small beside every component.

    Then no rival can differ from this fit by a component. One that is itself within the noise is
    left to `_recover_missed`.
    """
    noise, values = problem.noise_level(), _usefulness(fit)
    room = fit.errors[0] ** 2 * fit.target.energy - problem.bound
    strong = values[values > noise]
    if len(strong) < problem.rank - 1 or room > 3 * problem.noise_room():
        return False
    return room - problem.rank * noise < 0.25 * strong.min(initial=np.inf)


def _rivals(problem: Problem, fit: Descent) -> Factors:
    """The first fit, and starts that differ from it a little, in one component, and entirely."""

    def guesses(rank: int, count: int) -> Factors:
        return random_factors(problem.shape, rank, count, problem.target.dtype, problem.rng)

    n_shaken, n_random = (4, 4) if problem.tiny else (10, 4)
    first, noise = fit.factors, guesses(problem.rank, n_shaken)
    shaken = [unit(unit(factor) + 0.7 * shake) for factor, shake in zip(first, noise, strict=True)]
    reseeded = _replace(first, np.resize(_usefulness(fit).argsort(), 2), guesses(1, 2))
    pencils = problem.algebraic_start(2) or guesses(problem.rank, 2)
    return stack(
        [first, shaken, reseeded, pencils, problem.svd_start(), guesses(problem.rank, n_random)]
    )


def _replace(model: Factors, components: Array, seeds: Factors) -> Factors:
    """A copy of one model for each rank-1 seed, which takes the place of one of `components`."""
    copies = [factor.repeat(len(components), axis=0) for factor in model]
    for factor, seed in zip(copies, seeds, strict=True):
        factor[np.arange(len(components)), components] = seed[:, 0]
    return copies


def _race(arena: Target, starts: Factors) -> Descent:
    race = Descent(arena, starts)
    for n_sweeps, places in HEATS:
        for _ in range(n_sweeps):
            race.sweep()
            if race.exact:
                return race.best()
        ranking = race.leaders(places)
        hopeful = (race.errors - HORIZON * race.change)[ranking] < 0.9999 * race.errors[ranking[0]]
        hopeful[0] = True
        race.keep(ranking[hopeful])
        if len(race.errors) == 1:
            break
    return race


def _recover_missed(fit: Descent, problem: Problem, doubtful: bool) -> Descent:
    """Trade the weakest component for one from the residual, for as long as that pays."""
    for _ in range(0 if fit.exact or problem.tiny else problem.rank):
        values = _usefulness(fit)
        if (seeds := problem.missed_components(fit, values.min(), doubtful)) is None:
            break
        weakest = np.full(len(seeds[0]), values.argmin())
        trial = Descent(fit.target, _replace(fit.factors, weakest, seeds))
        if trial.run(TRIAL_SWEEPS, 1e-4).errors[0] >= fit.errors[0] * (1 - 1e-4):
            break
        fit = trial
    return fit

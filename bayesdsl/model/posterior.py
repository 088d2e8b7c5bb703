"""A model's posterior as a sampler sees it. `mcmc.target.Target` says what each member means."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from bayesdsl import ir
from bayesdsl.codegen import Function
from bayesdsl.errors import ModelError, UserError, did_you_mean
from bayesdsl.model import faults
from bayesdsl.model.batches import Batch, joined, split
from bayesdsl.model.centring import Centring, effects_of
from bayesdsl.model.compiler import Compiler, Signature
from bayesdsl.model.density import MOST_WORK_IN_LANES, Block, Density
from bayesdsl.model.dimensions import Flags, Floats, element_names
from bayesdsl.model.forward import with_draws
from bayesdsl.model.graph import Graph
from bayesdsl.model.groups import Groups, find_groups
from bayesdsl.model.pointwise import shaped
from bayesdsl.model.recursion import solve
from bayesdsl.model.spec import stabilized
from bayesdsl.model.values import first_where


class Posterior:
    def __init__(self, graph: Graph, is_transformed: bool = True, compiler: Compiler | None = None) -> None:
        self.graph, self._is_transformed = graph, is_transformed
        self._compiler = compiler or Compiler()
        self._density = self._compiler.once(self._key("terms"), lambda: Density(graph, is_transformed))
        self.cost = self._compiler.once(self._key("cost"), lambda: max(1.0, ir.work([self._density.log_density])))
        blocks = self._density.blocks
        self.discrete: Flags = np.repeat([b.site.spec.law.discrete for b in blocks], [b.size for b in blocks]).astype(
            bool
        )
        self.has_gradient = not self.discrete.all()
        reported = graph.reported
        self.is_truth: Flags = np.repeat([v.is_truth for v in reported], [math.prod(v.shape) for v in reported])
        self._is_batched = self.cost < MOST_WORK_IN_LANES

    @property
    def compile_time(self) -> float:
        return self._compiler.seconds

    @cached_property
    def coordinate_names(self) -> list[str]:
        return [name for block in self._density.blocks for name in _coordinate_names(block)]

    @cached_property
    def quantity_names(self) -> list[str]:
        return [name for variable in self.graph.reported for name in variable.element_names()]

    @property
    def may_jump(self) -> bool:
        return self._compiler.once(self._key("may jump"), self._may_jump)

    @cached_property
    def has_proper_prior(self) -> bool:
        sites = [block.site for block in self._density.blocks]
        is_normalised = all(site.spec.law.proper and not (site.spec.is_ordered and site.spec.symbols) for site in sites)
        return is_normalised and len(self._density.priors) == len(sites)

    @property
    def centring(self) -> Centring | None:
        def make() -> Centring | None:
            effects = effects_of(self._density) if self._is_transformed else []
            return Centring(self._density, effects, self._compiler) if effects else None

        return self._compiler.once(self._key("centring"), make)

    @property
    def groups(self) -> Groups | None:
        return (
            self._compiler.once("groups", lambda: find_groups(self._density, self._compiler))
            if self._is_transformed
            else None
        )

    def density(self, batched: bool = False) -> Function:
        density = self._density
        return self._compiler.function(
            self._key("density"), lambda: (density.inputs, [(density.log_density, ())]), batched
        )

    def gradient(self, batched: bool = False) -> Function:
        def signature() -> Signature:
            return self._density.inputs, self._density.with_gradient(self._density.log_density, self._density.inputs)

        return self._compiler.function(self._key("gradient"), signature, batched)

    def prior_and_likelihood(self) -> Function:
        density = self._density
        return self._compiler.function(
            self._key("parts"), lambda: (density.inputs, [(density.prior, ()), (density.likelihood, ())])
        )

    def batch_density(self, points: Floats) -> Floats:
        return self.density(self._is_batched)(points)[:, 0]

    def batch_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        found = self.gradient()(points)
        return found[:, 0], found[:, 1:]

    def prior_draws(self, count: int, rng: np.random.Generator) -> Floats:
        return joined(self._compiler.once(self._key("prior draws"), self._prior_draws)({}, count, rng), count)

    def report(self, points: Floats, rng: np.random.Generator) -> Floats:
        batch = self._compiler.once(self._key("report"), self._report)
        return joined(batch(self._by_symbol(points), len(points), rng), len(points))

    def place(self, values: Mapping[str, float | Sequence[float]], point: Floats) -> Floats:
        own = self._own_values(point)
        for key, value in values.items():
            self._set(own, key, value)
        given = {block.site.value: ir.data(own[block], block.site.axes) for block in own}
        moved = point.copy()
        for block, array in own.items():
            coordinates = ir.substitute([self._unconstrained(block, block.site.value)], given)[0]
            numbers = ir.value_of(coordinates, block.free.layout).ravel() if ir.is_constant(coordinates) else None
            names = [key for key in values if key.partition("[")[0] == block.site.name]
            if names and numbers is not None:
                law = block.site.spec.substituted(given).law
                is_inside = (
                    ir.is_constant(law.contains(given[block.site.value]))
                    and ir.value_of(law.contains(given[block.site.value]), block.site.batch).all()
                )
                if not is_inside or np.isinf(numbers).any():
                    raise ModelError(
                        f"--init puts `{names[0]}` outside or on the edge of its support: it must be {law.description}."
                    )
                is_known = ~np.isnan(numbers)
                moved[block.start : block.start + block.size][is_known] = numbers[is_known]
        return moved

    def on_own_scale(self) -> "Posterior":
        return Posterior(self.graph, is_transformed=False, compiler=self._compiler)

    def explain(self, point: Floats) -> UserError:
        known = {symbol: ir.data(values[0], symbol.layout) for symbol, values in self._by_symbol(point[None]).items()}
        # A summed-out unknown has no value at a point, so its lowest stands in for it.
        for site in (site for site in self.graph.latent if site.value in self._density.drawn):
            lower = site.spec.law.lower
            known[site.value] = ir.const(0) if lower is None or not ir.is_constant(lower) else lower
        values = known | dict(
            zip(self._density.values, ir.substitute(list(self._density.values.values()), known), strict=True)
        )
        for site in (*self.graph.latent, *self.graph.observed):
            if (fault := faults.at_point(site, values)) is not None:
                return fault
        for term in self.graph.builder.targets:
            (expr,) = ir.substitute([term.expr], values)
            places = [ir.iota(axis) for axis in term.axes[-1:]]
            if (found := first_where(~(ir.abs(expr) < math.inf), expr, *places)) is not None:
                return ModelError(
                    f"this adds {found[0]:g}{self._where(term.axes, found[1:])}. {faults.NO_START}", term.span
                )
        return ModelError(f"{self.graph.program.source.name}: {faults.NO_START} Give one with --init.")

    def _where(self, axes: Sequence[ir.Axis], places: Sequence[float]) -> str:
        for rows in self.graph.builder.catalog.rows:
            if axes and rows.axis() is axes[-1] and rows.table is not None:
                return f" at {rows.table.place(int(places[0]))}"
        return f" at element {places[0] + 1:g}" if places else ""

    def _key(self, name: str) -> str:
        return name if self._is_transformed else f"{name} on its own scale"

    def _by_symbol(self, points: Floats) -> dict[ir.Expr, Floats]:
        inputs = self._density.inputs
        return dict(zip(inputs, split(points, [symbol.layout for symbol in inputs]), strict=True))

    def _in_coordinates(self, exprs: Sequence[ir.Expr]) -> list[ir.Expr]:
        drawn = self._density.drawn
        closed = solve(drawn, {site.value: site.span for site in self.graph.latent})
        return ir.substitute(ir.substitute(exprs, self._density.values), closed)

    def _report(self) -> Batch:
        values = [variable.value for variable in self.graph.reported]
        exprs = with_draws(self.graph, [value.expr for value in values], {site.value for site in self.graph.latent})
        return Batch([(expr, value.axes) for expr, value in zip(self._in_coordinates(exprs), values, strict=True)])

    def _unconstrained(self, block: Block, value: ir.Expr) -> ir.Expr:
        law = block.site.spec.law
        return law.transform().unconstrain(value) if self._is_transformed and not law.discrete else value

    def _prior_draws(self) -> Batch:
        latent = self.graph.latent
        closed = solve(
            {site.value: site.spec.law.draw(site.batch) for site in latent}, {site.value: site.span for site in latent}
        )
        exprs = ir.substitute([self._unconstrained(block, block.site.value) for block in self._density.blocks], closed)
        return Batch([(expr, symbol.layout) for expr, symbol in zip(exprs, self._density.inputs, strict=True)])

    def _own_values(self, point: Floats) -> dict[Block, Floats]:
        blocks = self._density.blocks
        exprs = self._in_coordinates([block.site.value for block in blocks])
        batch = Batch([(expr, block.site.axes) for expr, block in zip(exprs, blocks, strict=True)])
        found = batch(self._by_symbol(point[None]), 1, np.random.default_rng(0))
        return {block: values[0] for block, values in zip(blocks, found, strict=True)}

    def _set(self, own: dict[Block, Floats], key: str, value: float | Sequence[float]) -> None:
        name = key if key in self.graph.variables else key.partition("[")[0]
        if not any(site.name == name for site in self.graph.latent):
            known = dict.fromkeys(site.name for site in self.graph.latent)
            raise ModelError(
                f"--init gives `{key}`, which is not an unknown that is sampled.{did_you_mean(name, known)}"
            )
        variable = self.graph.variables[name]
        if key == name:
            whole = shaped(name, value, variable.shape).ravel()
        else:
            matches = np.array(variable.element_names()) == key.replace(", ", ",").replace('"', "")
            if not matches.any():
                raise ModelError(f"--init gives `{key}`, but `{name}` has no such element.")
            whole = np.where(matches, shaped(key, value, ()), np.nan)
        for block in (block for block in own if block.site.name == name):
            wanted = whole[block.site.positions]
            own[block] = np.where(np.isnan(wanted), own[block], wanted)

    def _may_jump(self) -> bool:
        smooth = {site.value for site in self.graph.latent if not site.spec.law.discrete}
        exprs = [expr for site in self._density.specs for expr in site.spec.exprs]
        nodes = ir.topological([*exprs, *(term.expr for term in self.graph.builder.targets)])
        # Moving an index to the leaves rebuilds a comparison, so its operation counts as well as its identity.
        kinds = {step.op for step in self.graph.builder.steps if step.symbols & smooth}
        if any(node.op in kinds and node.symbols & smooth for node in nodes):
            return True
        for site, spec in self._density.specs.items():
            bounds = [bound for bound in (site.spec.law.lower, site.spec.law.upper) if bound is not None]
            is_free = site.value in smooth
            if (not is_free and any(bound.symbols & smooth for bound in bounds)) or (
                is_free and not self._is_transformed and bounds
            ):
                return True
            walls = [each.holds for each in spec.law.requirements if each.guarded and not each.event_axes]
            if any(wall.symbols - self._density.drawn.keys() for wall in stabilized(walls)):
                return True
        return False


def _coordinate_names(block: Block) -> list[str]:
    site = block.site
    if block.size != site.positions.size:
        return [site.name] * block.size
    names = element_names(site.name, site.dims)
    return [names[position] for position in site.positions.ravel()]

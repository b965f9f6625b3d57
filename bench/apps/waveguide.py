"""A pulse of light in a straight waveguide, for Meep. Each time step exchanges the fields at the ranks' borders."""

import time

import meep  # type: ignore[import-not-found]

meep.verbosity(0)
simulation = meep.Simulation(
    cell_size=meep.Vector3(6, 4, 4),
    resolution=6,
    boundary_layers=[meep.PML(0.8)],
    geometry=[meep.Block(meep.Vector3(meep.inf, 1, 1), material=meep.Medium(epsilon=9))],
    sources=[meep.Source(meep.GaussianSource(0.25, fwidth=0.2), meep.Ez, center=meep.Vector3(-2))],
    eps_averaging=False,
)
# The first run absorbs what is left of the launch. The second is timed.
simulation.run(until=30)
energy = simulation.field_energy_in_box(center=meep.Vector3(), size=simulation.cell_size)
start = time.perf_counter()
simulation.run(until=200)
seconds = time.perf_counter() - start
if meep.am_master():
    print(f"result {energy}\nseconds {seconds}")

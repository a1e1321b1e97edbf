"""A model of the time that a module takes on an Adreno 750. docs/internals/adreno.md describes it.

plan.py lists the dispatches of one run, trips.py counts how often each wave runs each block of a
kernel's SPIR-V, machine_code.py counts what Mesa's code for those blocks issues, and costs.py turns
the counts into seconds.
"""

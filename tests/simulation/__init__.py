"""Tests of the simulator itself, which judges everything else."""

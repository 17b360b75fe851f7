"""Random worlds, camera paths and a ray caster. The world has z up and its floor at z = 0."""

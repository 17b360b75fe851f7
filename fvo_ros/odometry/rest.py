"""Tells a camera at rest from a moving one, also while something fills most of its view.

A camera that has stopped keeps its key. A passer-by is not in the key, so it matches nothing and has no vote.
"""

from fvo_ros.odometry.flow import SHARP, UNMATCHED, Flow
from fvo_ros.odometry.scene import Scene

_MOSTLY = 0.55  # share of the matched view that must rest
_QUORUM = 0.05  # share of the whole view that must, while the rest is hidden
_PASSING = 5.0  # seconds for which whatever hides the key's view is expected to leave
_PATIENCE = 10.0  # and for which a minority may outvote the view: it could be a box that the robot pushes

# The horizon and the robot's body rest in any case, but a near thing cannot once the camera sets off. So cells that
# were known to be near when it stopped are witnesses, of which this share of the matched view is enough.
_WITNESSES = 0.25


def stops(flow: Flow) -> bool:
    return flow.matched and flow.share_at_rest > _MOSTLY


class Rest:
    """From the frame on which a camera stops."""

    def __init__(self, scene: Scene, stamp: float) -> None:
        self._witnesses = scene.near()
        self._sigma = 0.0  # how well the key matched at first
        self._clear_stamp = self._plain_stamp = stamp  # when it last did so, and when most of the view last rested

    def goes_on(self, flow: Flow, stamp: float) -> bool:
        if stops(flow):
            self._plain_stamp = stamp
            return True
        if stamp - self._plain_stamp > _PATIENCE:
            return False
        if not flow.matched:
            return bool(self._sigma and flow.at_rest.mean() > _QUORUM)  # a new key that fails is no passer-by
        return flow.share_of_matched(flow.at_rest & self._witnesses) > _WITNESSES

    def outlasts_key(self, flow: Flow, stamp: float) -> bool:
        """The key stays, so that no error adds up, until the light or the view has changed too much to match it."""
        self._sigma = self._sigma or flow.typical_sigma
        if flow.typical_sigma <= min(self._sigma + 0.2, (self._sigma + UNMATCHED) / 2):
            self._clear_stamp = stamp
            return False
        # A thing hides part of the view and leaves the rest as sharp as it was. New light blurs all of it.
        if stamp - self._clear_stamp < _PASSING and (flow.at_rest & (flow.sigma < self._sigma + 0.1)).mean() > _QUORUM:
            return False
        # What has come into view since is no witness: it may be a load on the robot.
        self._witnesses &= (flow.sigma < SHARP) & (flow.length < SHARP)
        self._sigma = 0.0
        return True

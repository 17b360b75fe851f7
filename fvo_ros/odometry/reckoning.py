"""Turns what a tracker saw into an estimate: scale, fuse, judge health, state the uncertainty."""

import math
from dataclasses import replace

import numpy as np

from fvo_ros.geometry import adjoint, se3_exp
from fvo_ros.model.spec import WindowEstimate
from fvo_ros.odometry.admission import Arrival
from fvo_ros.odometry.estimate import Estimate, StampedPose, State
from fvo_ros.odometry.health import BRIDGE, REPEATED, Health
from fvo_ros.odometry.scale import Scale
from fvo_ros.odometry.sighting import Sighting
from fvo_ros.odometry.trajectory import Trajectory
from fvo_ros.odometry.uncertainty import UNKNOWN, Uncertainty
from fvo_ros.preprocess import Prepared


class Reckoning:
    def __init__(self, scale: Scale, health: Health) -> None:
        self.scale, self._health = scale, health
        self.trajectory, self._uncertainty = Trajectory(), Uncertainty()
        self.last = Estimate(math.nan, np.eye(4), np.zeros(6), UNKNOWN, UNKNOWN, State.STARTING)
        self.frame: Prepared | None = None
        self._seen_stamp = self._lens_sigma = 0.0
        self._unseen: np.ndarray | None = None  # a motion to make up for, if the next frame is tracked

    def place(self, arrival: Arrival, sighting: Sighting | None, lens_sigma: float) -> Estimate:
        (frame, stamp, first), last = arrival.shot, self.last
        if arrival.dropped:
            return replace(last, dropped=True, reason="the stamp does not advance", final=[])
        self.frame, self._lens_sigma = frame, lens_sigma
        if arrival.fault == REPEATED and last.state != State.LOST:
            return self._coast(stamp)
        if first or sighting is None or sighting.lost:
            return self._hold(stamp, sighting or Sighting(lost=arrival.fault), anew=sighting is not None)

        if frame.flaw and not sighting.still:
            sighting = replace(sighting, doubt=frame.flaw)
        if self._unseen is not None and not sighting.still:
            self.trajectory.skip(self._unseen)
        self._unseen = None
        self._chain(sighting, stamp)
        convert = adjoint(frame.source.camera_from_upright) * np.repeat([self.scale.metres, 1], 3)
        twist, noise = convert @ sighting.twist, convert @ sighting.twist_covariance @ convert.T

        state, reason = self._health.judge(sighting, stamp)
        seconds, self._seen_stamp = stamp - self._seen_stamp, stamp
        if state == State.LOST:
            self._uncertainty.missed(seconds)
            return self._publish(stamp, twist, UNKNOWN, state, reason)
        covariance = self._uncertainty.moved(twist, noise, seconds, self._sigma, bool(sighting.doubt))
        return self._publish(stamp, twist, covariance, state, reason)

    def amend(self, sighting: Sighting) -> None:
        """Take the last word on a provisional frame."""
        if sighting.lost:
            self.trajectory.follow(self.last.stamp, self.trajectory.since_key)
            self._start_anew(self.last.stamp)
        else:
            self._chain(sighting, self.last.stamp)

    def finish(self, window: WindowEstimate | None) -> list[StampedPose]:
        if window:
            self._fuse(window)
        self.trajectory.settle()
        return self.trajectory.take_final()

    def _chain(self, sighting: Sighting, stamp: float) -> None:
        assert self.frame
        self.scale.update(sighting, stamp)
        # From the tracker's unit and upright axes to metres and the camera's.
        to_camera = self.frame.source.camera_from_upright
        since_key = to_camera @ sighting.since_key @ to_camera.T
        since_key[:3, 3] *= self.scale.metres
        if sighting.provisional:
            self.trajectory.preview(since_key)
        else:
            (self.trajectory.extend if sighting.admitted else self.trajectory.follow)(stamp, since_key)
        if sighting.window:
            self._fuse(sighting.window)

    def _start_anew(self, stamp: float) -> None:
        self.trajectory.settle()
        self.scale.loosen()
        self._seen_stamp = stamp

    def _fuse(self, window: WindowEstimate) -> None:
        assert self.frame
        turn, metres = self.frame.source.camera_from_upright[:3, :3], self.scale.metres
        rotation, translation = turn @ window.rotation @ turn.T, window.translation @ turn.T * metres
        self.trajectory.fuse(
            WindowEstimate(rotation, translation, window.rotation_error, window.translation_error * metres)
        )

    def _coast(self, stamp: float) -> Estimate:
        """A repeated frame says nothing, so the camera is taken to go on as it was."""
        last = self.last
        self.trajectory.follow(stamp, self.trajectory.since_key @ se3_exp(last.twist * (stamp - last.stamp)))
        return self._publish(stamp, last.twist, last.twist_covariance * 2, last.state, last.reason)

    def _hold(self, stamp: float, sighting: Sighting, anew: bool) -> Estimate:
        """With `anew` the tracker has made this frame its key."""
        seconds, self._unseen = stamp - self.last.stamp, None
        if anew and sighting.lost and 0 < seconds < BRIDGE:
            # If this one pair alone fails, the camera turned too fast to match, and had best be taken to have gone on.
            self._unseen = se3_exp(self.last.twist * seconds)
        self.trajectory.hold(self.last.pose)
        if anew:
            self._start_anew(stamp)
        self.trajectory.follow(stamp, self.trajectory.since_key)
        if seconds > 0:
            self._uncertainty.missed(seconds)
        state, reason = self._health.judge(sighting, stamp) if sighting.lost else (State.STARTING, "")
        return self._publish(stamp, np.zeros(6), UNKNOWN, state, reason)

    def _publish(self, stamp: float, twist: np.ndarray, covariance: np.ndarray, state: State, reason: str) -> Estimate:
        pose = self.trajectory.pose
        drift = self._uncertainty.of_pose(pose, self._sigma)
        if state == State.LOST:
            drift = drift + UNKNOWN
        final = self.trajectory.take_final()
        self.last = Estimate(stamp, pose.copy(), twist, drift, covariance.copy(), state, reason, final=final)
        return self.last

    @property
    def _sigma(self) -> float:
        return math.hypot(self.scale.sigma, self._lens_sigma)

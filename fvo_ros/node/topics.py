"""Publishers and subscriptions, with the QoS that reaches the other side."""

from collections.abc import Callable, Sequence
from typing import Any

from rclpy.node import Node
from rclpy.publisher import Publisher, PublisherEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription, SubscriptionEventCallbacks


def advertise(node: Node, kind: type, topic: str, depth: int = 10) -> Publisher:
    """Reliable, which serves every subscriber. Without rclpy's event handlers, which slow each turn of the executor."""
    return node.create_publisher(
        kind, topic, depth, event_callbacks=PublisherEventCallbacks(use_default_callbacks=False)
    )


class Follower:
    """A subscription that follows its publishers, whenever they start.

    Best effort loses most large images, and a reliable subscription hears no best-effort publisher.
    """

    def __init__(
        self,
        node: Node,
        choices: Sequence[tuple[str, type]],
        callback: Callable[[Any], None],
        *,
        qos: str = "auto",
        latched: bool = False,
    ) -> None:
        """Of `choices`, the first topic and type that is published is taken. `latched` fetches what was sent before."""
        self._node, self._choices, self._callback, self._qos, self._latched = node, choices, callback, qos, latched
        self._subscription: Subscription | None = None
        self._wanted: tuple | None = None
        self.topic = choices[0][0]
        self.published = False
        self.offered_reliable = True
        self.reliable = qos != "best_effort"
        self.lost = 0  # messages that never arrived, as far as the middleware can tell

    def follow(self) -> None:
        for topic, kind in self._choices:
            publishers = self._node.get_publishers_info_by_topic(topic)
            if offers := [p.qos_profile for p in publishers if p.topic_type.endswith(f"/{kind.__name__}")]:
                break
        self.published = bool(offers)
        if not offers:
            if self._subscription:
                return
            topic, kind = self._choices[0]
        self.offered_reliable = all(offer.reliability != ReliabilityPolicy.BEST_EFFORT for offer in offers)
        self.reliable = self.offered_reliable if self._qos == "auto" else self._qos == "reliable"
        latched = self._latched and {offer.durability for offer in offers} == {DurabilityPolicy.TRANSIENT_LOCAL}
        if self._wanted == (wanted := (topic, kind, self.reliable, latched)):
            return
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._wanted, self.topic = wanted, topic
        profile = QoSProfile(
            depth=5,
            reliability=ReliabilityPolicy.RELIABLE if self.reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        events = SubscriptionEventCallbacks(
            message_lost=None if self.reliable else self._on_lost, use_default_callbacks=False
        )
        self._subscription = self._node.create_subscription(
            kind, topic, self._callback, profile, event_callbacks=events
        )

    def _on_lost(self, event: Any) -> None:
        self.lost += event.total_count_change

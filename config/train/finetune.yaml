# Adapts the decoder of the model given with --from to your recordings. With small it takes minutes on two CPU cores.
format: 1
steps: 200
batch: 8
optimiser: adamw
learning_rate: 0.0002
warmup: 20
max_stride: 6  # the odometry passes over frames until the view has changed, so it meets pairs this far apart
held_out: 0.2

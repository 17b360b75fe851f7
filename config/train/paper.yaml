# The method as published: a frozen ViT, and a new decoder of 12 blocks on 8 consecutive views of recordings with poses.
# The published encoder is DUSt3R's CroCo ViT-L: give its file as `encoder`. The default here needs no manual download.
format: 1
architecture: paper
encoder: facebook/dinov2-large
dim: 1024
depth: 12
heads: 16
max_stride: 1
optimiser: adamw
# Our choices, as starting points for a few hundred thousand frames.
steps: 200000
batch: 8
learning_rate: 0.0001
warmup: 2000
held_out: 0.05

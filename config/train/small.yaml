# The bundled model's architecture from scratch, on rendered scenes only. Sized for one large GPU.
format: 1
architecture: small
dim: 128
depth: 6
steps: 32000
rendered: 32  # new windows a step, on which the encoder learns
batch: 192  # the decoder's, drawn from the latest `replay` windows
replay: 8192
optimiser: muon
learning_rate: 0.002
encoder_learning_rate: 0.002
warmup: 200
compile: true

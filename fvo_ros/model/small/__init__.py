"""The bundled model: a matching encoder and a narrow time-space decoder."""

"""The SMTP and LMTP proxy. It says 250 only once the message is safe."""

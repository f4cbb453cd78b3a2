"""The ways to reach an upstream server, each giving the pair of streams that the SDK's client needs."""

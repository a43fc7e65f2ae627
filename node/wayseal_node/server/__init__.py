"""The asyncio process around the replicas: TLS, peers, the API, payload transfers and the relay."""

"""The asyncio code that joins the core to the world."""

"""What every layer above shares: settings, model folders, plug-ins and results."""

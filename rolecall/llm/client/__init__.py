"""What the providers share. Each provider's own folder holds only its wire format."""

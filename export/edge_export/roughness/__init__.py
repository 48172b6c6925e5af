"""MTFE-Net: the network, its training and its export."""

"""Every way of running a decoder, each written once against the contract in `contract`."""

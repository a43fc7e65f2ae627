"""BVIB: split learning between vehicles and servers, audited on chain."""

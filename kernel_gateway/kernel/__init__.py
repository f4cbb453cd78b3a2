"""The untrusted side. Whatever this package checks or limits is a courtesy; the gateway and the warden enforce."""

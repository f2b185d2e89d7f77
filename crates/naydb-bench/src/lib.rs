//! Workloads, measurement and reports for naydb.

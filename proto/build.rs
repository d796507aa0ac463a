fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=floodlit");
    let descriptors = protox::compile(["floodlit/v1/job.proto", "floodlit/v1/run.proto"], ["."])?;
    // Sorted maps give one encoding for one job, so that its digest is stable.
    tonic_prost_build::configure()
        .btree_map(".")
        .compile_fds(descriptors)?;
    if cfg!(feature = "grpc") {
        tonic_prost_build::configure()
            .btree_map(".")
            .extern_path(".floodlit.v1", "crate")
            .compile_fds(protox::compile(["floodlit/v1/fleet.proto"], ["."])?)?;
    }
    Ok(())
}

package call

// AssumeKeepAlive makes an HTTP target reuse connections from its first call.
func AssumeKeepAlive(target Target) { target.(*httpTarget).pool.keepsAlive = true }

package api

import "github.com/belfry/belfry/engine/api/op"

// HandlersOf counts an operation's handlers.
func HandlersOf(r *op.Route) (n int) {
	for _, has := range []bool{handlers[r] != nil, streamHandlers[r] != nil, httpHandlers[r] != nil} {
		if has {
			n++
		}
	}
	return n
}

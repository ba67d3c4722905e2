package mcpserver

import (
	"context"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const progressInterval = 2 * time.Second

// reportProgress tells a client that asked for it how many seconds a call has taken, so that
// its own time limit does not end a long wait. No notification follows the return of stop.
func reportProgress(ctx context.Context, request *mcp.CallToolRequest) (stop func()) {
	token := request.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	done, began := make(chan struct{}), time.Now()
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(progressInterval):
				seconds := time.Since(began).Truncate(time.Second)
				// A client that has gone needs none.
				_ = request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
					ProgressToken: token, Progress: seconds.Seconds(), Message: "waited for " + seconds.String(),
				})
			}
		}
	})
	return func() {
		close(done)
		reporter.Wait()
	}
}

package client

import (
	"context"
	"errors"
	"fmt"
	"io"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A TurnError says that a turn has failed or was interrupted.
type TurnError struct{ Turn *spindlev1.Turn }

func (e *TurnError) Error() string {
	if failure := e.Turn.GetError(); failure != nil {
		return fmt.Sprintf("the turn failed: %s (%s)", failure.GetMessage(), failure.GetCode())
	}
	return "the turn was " + e.Turn.GetAbortReason()
}

// Run creates a thread, and follows the turn of its input to the end, as Await does. If the request's key names
// a thread that is there already, it follows that one's last turn, so a program that starts again loses no work.
func (c *Client) Run(ctx context.Context, request *spindlev1.CreateThreadRequest, watch func(*spindlev1.Event)) (*spindlev1.Turn, error) {
	if request.GetInput() == nil {
		return nil, errors.New("the request has no input, so no turn would start")
	}
	created, err := c.Threads.CreateThread(ctx, request)
	if err != nil {
		return nil, err
	}
	thread, turnID := created.GetThread(), created.GetRouting().GetTurnId()
	if !created.GetCreated() {
		turnID = thread.GetLastTurnId()
	}
	if turnID == "" {
		return nil, fmt.Errorf("thread %s has no turn to follow", thread.GetId())
	}
	return c.Await(ctx, thread.GetId(), turnID, watch)
}

// Await returns a turn once it has ended, and also a *TurnError unless it completed. It gives the turn's events
// to watch, which may be nil. Its stream resumes as that of Follow does. If ctx ends, the turn goes on.
func (c *Client) Await(ctx context.Context, threadID, turnID string, watch func(*spindlev1.Event)) (*spindlev1.Turn, error) {
	if _, err := c.Threads.GetTurn(ctx, &spindlev1.GetTurnRequest{ThreadId: threadID, TurnId: turnID}); err != nil {
		return nil, err
	}
	for event, err := range c.Follow(ctx, threadID, 0) {
		if err != nil {
			return nil, err
		} else if event.GetTurnId() != turnID {
			continue
		}
		if watch != nil {
			watch(event)
		}
		if turn := event.GetTurnEnded(); turn.GetStatus() == spindlev1.TurnStatus_TURN_STATUS_COMPLETED {
			return turn, nil
		} else if turn != nil {
			return turn, &TurnError{turn}
		}
	}
	return nil, io.ErrUnexpectedEOF // Follow ends only with an error.
}

// Download writes a file, an archive or the patch of a workspace. After an error, what it wrote is only a part.
func (c *Client) Download(ctx context.Context, request *spindlev1.DownloadRequest, to io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Environments.Download(ctx, request)
	for err == nil {
		var part *spindlev1.DownloadResponse
		if part, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			_, err = to.Write(part.GetData())
		}
	}
	return err
}

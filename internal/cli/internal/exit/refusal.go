package exit

import (
	"errors"
	"regexp"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// missingRecord matches what a server says of a record that it does not have, or that is another tenant's.
var missingRecord = regexp.MustCompile(`^(?:version \d+ of )?(?:[a-z]+ )*?([a-z]+) \S+ not found$`)

// listCommands has the command that lists each kind of record.
var listCommands = map[string]string{
	"agent": "agent list", "environment": "environment list", "executor": "node list", "issuer": "issuer list", "key": "key list",
	"memory": "memory list", "node": "node list", "plugin": "plugin list", "secret": "secret list", "skill": "skill list", "tenant": "tenant list",
	"thread": "thread list", "turn": "thread turns THREAD", "webhook": "webhook list",
}

// withNextStep adds, to a server's word that a record is missing, how to see those that there are.
func withNextStep(message string) string {
	match := missingRecord.FindStringSubmatch(message)
	if match == nil || listCommands[match[1]] == "" {
		return message
	}
	return message + ": `spindle " + listCommands[match[1]] + "` shows those that your key can see"
}

// Plainly leaves only the message of an error that is the server's.
func Plainly(err error) error {
	if _, fromServer := status.FromError(err); err != nil && fromServer {
		return Refusal(err)
	}
	return err
}

// Refusal puts a server's error into the user's terms: its message alone, with the next step and the exit code.
func Refusal(err error) error {
	answer := status.Convert(err)
	if answer.Code() == codes.InvalidArgument || answer.Code() == codes.NotFound {
		return Usage.Errorf("%s", withNextStep(answer.Message()))
	}
	return errors.New(answer.Message())
}

package translate

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// ClientTools reads a thread's dynamicTools, in either of their forms.
func ClientTools(given []wire.DynamicTool) (tools []*spindlev1.ClientTool, _ error) {
	for i, tool := range given {
		if (tool.Type == "") != (given[0].Type == "") {
			return nil, errors.New("dynamicTools: give every tool a type, or none")
		}
		switch tool.Type {
		case "", "function":
			tools = append(tools, clientTool(tool, wire.DynamicTool{Name: tool.Namespace}))
		case "namespace":
			for _, member := range tool.Tools {
				tools = append(tools, clientTool(member, tool))
			}
		default:
			return nil, fmt.Errorf("dynamicTools[%d]: the type %.32q is not supported: use function or namespace", i, tool.Type)
		}
	}
	return tools, nil
}

func clientTool(tool, namespace wire.DynamicTool) *spindlev1.ClientTool {
	return &spindlev1.ClientTool{
		Namespace: namespace.Name, NamespaceDescription: namespace.Description, Name: tool.Name, Description: tool.Description,
		InputSchema: text.FromBytes(tool.InputSchema), DeferLoading: tool.DeferLoading || tool.ExposeToContext != nil && !*tool.ExposeToContext,
	}
}

// ToolFailure returns the answer that fails a call of a client's tool.
func ToolFailure(why string) *spindlev1.Answer {
	return &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_DECLINE, Parts: []*spindlev1.Part{textPart(why)}}
}

func textPart(said string) *spindlev1.Part {
	return &spindlev1.Part{Kind: &spindlev1.Part_Text{Text: said}}
}

// toolAnswer reads the result of item/tool/call, which is nil if the client sent an error.
func toolAnswer(raw json.RawMessage) *spindlev1.Answer {
	var result wire.DynamicToolResult
	if json.Unmarshal(raw, &result) != nil {
		return ToolFailure("it did not run the tool, or sent no result")
	}
	answer := &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_DECLINE}
	if result.Success {
		answer.Decision = spindlev1.Decision_DECISION_ACCEPT
	}
	for _, said := range slices.DeleteFunc([]string{result.ErrorMessage, text.FromBytes(result.StructuredContent)}, func(said string) bool { return said == "" }) {
		answer.Parts = append(answer.Parts, textPart(said))
	}
	for _, item := range result.ContentItems {
		answer.Parts = append(answer.Parts, toolPart(item))
	}
	return answer
}

func toolPart(item wire.ToolOutput) *spindlev1.Part {
	switch {
	case item.Text != nil:
		return textPart(*item.Text)
	case item.Type != "inputImage":
		return textPart(fmt.Sprintf("[Content of the type %.32q is left out.]", item.Type))
	}
	data, err := dataOf(item.ImageURL)
	if err != nil {
		return textPart(fmt.Sprintf("[An image is left out: %v.]", err))
	}
	return &spindlev1.Part{Kind: &spindlev1.Part_Image{Image: &spindlev1.Attachment{Data: data}}}
}
